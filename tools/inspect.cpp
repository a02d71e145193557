// list, show and verify.

#include <fmt/format.h>

#include <Eigen/Core>
#include <cmath>
#include <limits>
#include <runhook/checkpoint/checkpoint_info.hpp>
#include <runhook/checkpoint/listing.hpp>
#include <runhook/tensor/finite.hpp>

#include "commands.hpp"
#include "piece.hpp"
#include "terminal.hpp"

namespace cli {
namespace {

/// A running job may rotate a file away at any time.
bool is_removal(const rh::IoError& error) {
  return error.code() == std::errc::no_such_file_or_directory;
}

std::uint64_t sum_file_sizes(const rh::Checkpoint& checkpoint) {
  const rh::StorageClient storage;
  std::uint64_t size = storage.get_file_size(checkpoint.path).value_or(0);
  for (const fs::path& path : checkpoint.rank_paths)
    size += storage.get_file_size(path).value_or(0);
  return size;
}

std::string format_metrics(const rh::CheckpointInfo& info) {
  std::string text;
  for (const auto& [name, value] : info.metrics) {
    text += fmt::format("{}{} = {:.6g}", text.empty() ? "" : ", ", name, value);
    if (const auto step = info.metric_steps.find(name); step != info.metric_steps.end())
      text += fmt::format(" (step {})", step->second);
  }
  return text;
}

struct Range {
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  std::int64_t non_finite_count = 0;

  void add_values(std::span<const double> values) {
    if (rh::all_finite(values)) {
      const Eigen::Map<const Eigen::ArrayXd> array(values.data(), std::ssize(values));
      min = std::min(min, array.minCoeff());
      max = std::max(max, array.maxCoeff());
      return;
    }
    for (const double value : values) {
      if (std::isfinite(value)) {
        min = std::min(min, value);
        max = std::max(max, value);
      } else {
        ++non_finite_count;
      }
    }
  }
};

Range find_range(rh::ModelReader& reader, const rh::ModelTensor& tensor, Piece& piece,
                 Progress& progress) {
  Range range;
  for (std::int64_t first = 0; rh::parse_dtype(tensor.dtype) && first < tensor.get_element_count();
       first += piece_length) {
    const std::span<const double> values = piece.read_doubles(reader, tensor, first);
    range.add_values(values);
    progress.add_bytes(values.size() * size_of(tensor.get_native_dtype()));
  }
  return range;
}

/// Returns whether the files have checksums.
bool verify_model(const fs::path& path, Progress& progress) {
  // This opens every rank file, and every shard of a Hugging Face model.
  rh::ModelReader model(path);
  const rh::CheckpointReader& main_file = model.get_main_file();
  const auto verify_entries = [&](rh::CheckpointReader file) {
    for (const rh::TensorEntry& entry : file.entries()) {
      file.verify(entry);
      progress.add_bytes(entry.end - entry.begin);
    }
  };
  if (model.get_path() != main_file.path()) {
    Piece piece;
    for (const rh::ModelTensor& tensor : model.get_tensors())
      piece.read_as(model, tensor, 0, tensor.get_native_dtype());
    return main_file.has_checksums();
  }
  verify_entries(rh::CheckpointReader(main_file.path()));
  const rh::CheckpointStore store(main_file.path().parent_path());
  for (std::int64_t rank = 0; rank < rh::get_rank_file_count(main_file); ++rank)
    verify_entries(store.open_rank_file(main_file, rank));
  return main_file.has_checksums();
}

}  // namespace

rh::ModelReader open_selection(const Selection& selection) {
  if (!selection.is_best && !selection.step) return rh::ModelReader(selection.path);
  if (!fs::is_directory(selection.path))
    throw rh::ConfigError(fmt::format("--best and --step need a run's directory, and {} is not one",
                                      selection.path.string()));
  if (selection.step)
    return rh::ModelReader(rh::CheckpointStore(selection.path).get_path(*selection.step));
  if (const auto best = rh::best_checkpoint(selection.path)) return rh::ModelReader(*best);
  throw rh::CheckpointError(fmt::format(
      "{} has no best checkpoint. A run has one if it uses keep_best", selection.path.string()));
}

std::string format_label(const rh::ModelTensor& tensor) {
  return tensor.rank ? fmt::format("{} (rank {})", tensor.name, *tensor.rank) : tensor.name;
}

double get_save_time(const rh::CheckpointReader& main_file) {
  if (const auto time = rh::get_checkpoint_info(main_file.metadata()).save_time) return *time;
  const auto age = fs::file_time_type::clock::now() - fs::last_write_time(main_file.path());
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch() - age)
      .count();
}

int list_run(const fs::path& directory, bool as_json) {
  const std::vector<rh::Checkpoint> checkpoints = rh::list_checkpoints(directory);
  if (checkpoints.empty())
    throw rh::CheckpointError(fmt::format("{} has no checkpoints", directory.string()));
  const std::optional<fs::path> best = rh::best_checkpoint(directory);
  Json json = Json::array();
  Table table{{"STEP", "SAVED", "SIZE", "BEST", "METRICS"}};
  for (const rh::Checkpoint& checkpoint : checkpoints) {
    const std::uint64_t size = sum_file_sizes(checkpoint);
    Json entry{{"step", checkpoint.step},
               {"path", checkpoint.path.string()},
               {"bytes", size},
               {"best", checkpoint.path == best}};
    std::vector<std::string> row{std::to_string(checkpoint.step), "", format_size(size),
                                 checkpoint.path == best ? "best" : "", ""};
    try {
      const rh::CheckpointReader file(checkpoint.path);
      const rh::CheckpointInfo info = rh::get_checkpoint_info(file.metadata());
      entry["time"] = get_save_time(file);
      entry["metrics"] = info.metrics;
      entry["metric_steps"] = info.metric_steps;
      if (std::ssize(checkpoint.rank_paths) < rh::get_rank_file_count(file))
        throw rh::DamagedCheckpointError("a rank file is missing");
      row[1] = format_time(entry["time"]);
      row[4] = format_metrics(info);
    } catch (const rh::CheckpointError& error) {
      entry["error"] = row[4] = error.what();
    } catch (const rh::IoError& error) {
      if (is_removal(error)) continue;
      throw;
    }
    json.push_back(std::move(entry));
    table.push_back(std::move(row));
  }
  as_json ? print_json(json) : print_table(table);
  return 0;
}

int show_checkpoint(const Selection& selection, bool as_json) {
  rh::ModelReader reader = open_selection(selection);
  const rh::CheckpointInfo info = rh::get_checkpoint_info(reader.get_main_file().metadata());
  const std::optional<std::int64_t> step = reader.get_main_file().step();
  Json json{{"path", reader.get_path().string()},
            {"step", to_json_or_null(step)},
            {"metrics", info.metrics},
            {"metric_steps", info.metric_steps},
            {"hparams", Json::object()},
            {"tensors", Json::array()}};
  Table table{{"TENSOR", "TYPE", "SHAPE", "MIN", "MAX", "NOT FINITE"}};
  {
    Progress progress("reading", sum_sizes(reader.get_tensors()));
    Piece piece;
    for (const rh::ModelTensor& tensor : reader.get_tensors()) {
      const Range range = find_range(reader, tensor, piece, progress);
      const auto format_bound = [&](double bound) {
        return range.min <= range.max ? fmt::format("{:.6g}", bound) : "";
      };
      if (as_json) {
        json["tensors"].push_back({{"name", tensor.name},
                                   {"rank", to_json_or_null(tensor.rank)},
                                   {"dtype", tensor.dtype},
                                   {"shape", std::vector(tensor.shape.begin(), tensor.shape.end())},
                                   {"min", range.min},
                                   {"max", range.max},
                                   {"non_finite_count", range.non_finite_count}});
      } else {
        table.push_back({format_label(tensor), tensor.dtype, to_string(tensor.shape),
                         format_bound(range.min), format_bound(range.max),
                         range.non_finite_count > 0 ? std::to_string(range.non_finite_count) : ""});
      }
    }
  }
  if (as_json) {
    for (const auto& [name, text] : info.hparams)
      json["hparams"][name] = Json::accept(text) ? Json::parse(text) : Json(text);
    print_json(json);
    return 0;
  }
  print_line(reader.get_path().string() + (step ? fmt::format(", step {}", *step) : ""));
  if (!info.metrics.empty()) print_line("metrics: " + format_metrics(info));
  for (const auto& [name, text] : info.hparams)
    print_line(fmt::format("hyperparameter {} = {}", name, text));
  print_line("");
  print_table(table);
  return 0;
}

int verify_path(const fs::path& path, bool as_json) {
  std::vector<rh::Checkpoint> checkpoints = rh::list_checkpoints(path);
  const bool is_run = !checkpoints.empty();
  if (!is_run) checkpoints.push_back({.path = path});
  std::uint64_t total_size = 0;
  for (const rh::Checkpoint& checkpoint : checkpoints)
    total_size += fs::is_directory(checkpoint.path) ? 0 : sum_file_sizes(checkpoint);

  Json results = Json::array();
  {
    Progress progress("verifying", total_size);
    for (const rh::Checkpoint& checkpoint : checkpoints) {
      Json result{{"path", checkpoint.path.string()}, {"valid", true}};
      try {
        result["has_checksums"] = verify_model(checkpoint.path, progress);
        if (is_run && (result["has_checksums"] == false ||
                       rh::CheckpointReader(checkpoint.path).step() != checkpoint.step))
          throw rh::DamagedCheckpointError(fmt::format("{} was not saved by a session as step {}",
                                                       checkpoint.path.string(), checkpoint.step));
      } catch (const rh::DamagedCheckpointError& error) {
        result["valid"] = false;
        result["error"] = error.what();
      } catch (const rh::IoError& error) {
        if (is_run && is_removal(error)) continue;
        throw;
      }
      results.push_back(std::move(result));
    }
  }
  if (as_json) print_json(results);
  int exit_code = 0;
  for (const Json& result : results) {
    if (result["valid"] == false) exit_code = 1;
    if (as_json) continue;
    print_line(result["valid"] == false ? result["error"].get<std::string>()
                                        : result["path"].get<std::string>() +
                                              (result["has_checksums"] == true
                                                   ? " is valid"
                                                   : " is well formed, but has no checksums"));
  }
  return exit_code;
}

}  // namespace cli
