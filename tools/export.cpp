#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <runhook/checkpoint/listing.hpp>
#include <runhook/io/atomic_file_writer.hpp>
#include <runhook/tensor/finite.hpp>

#include "commands.hpp"
#include "piece.hpp"
#include "terminal.hpp"

namespace cli {
namespace {

struct ExportedTensor {
  const rh::ModelTensor* source;
  std::string name;
  rh::DType dtype;

  bool is_converted() const { return dtype != source->get_native_dtype(); }
  std::uint64_t get_size() const {
    return static_cast<std::uint64_t>(source->get_element_count()) * size_of(dtype);
  }
};

using Shard = std::vector<ExportedTensor>;

/// The tensors by name, without the state of hooks and of single ranks, which is no part of a
/// model. Other tools store tied weights once and name the rest in the metadata. Those become
/// copies.
std::map<std::string, const rh::ModelTensor*> list_model_tensors(rh::ModelReader& reader) {
  std::map<std::string, const rh::ModelTensor*> tensors;
  for (const rh::ModelTensor& tensor : reader.get_tensors()) {
    if (!tensor.rank && !is_hook_state(tensor)) tensors[tensor.name] = &tensor;
  }
  if (reader.get_main_file().has_checksums()) return tensors;
  for (const auto& [name, stored_name] : reader.get_main_file().metadata()) {
    if (name != "format" && tensors.contains(stored_name))
      tensors.try_emplace(name, tensors.at(stored_name));
  }
  return tensors;
}

std::vector<Shard> select_tensors(rh::ModelReader& reader, const ExportOptions& options) {
  std::vector<Shard> shards;
  std::uint64_t shard_size = 0;
  for (const auto& [name, source] : list_model_tensors(reader)) {
    if (!name.starts_with(options.prefix)) continue;
    ExportedTensor tensor{source, name.substr(options.strips_prefix ? options.prefix.size() : 0),
                          source->get_native_dtype()};
    if (options.strips_prefix && (tensor.name.starts_with('/') || tensor.name.starts_with('.')))
      tensor.name.erase(0, 1);
    if (tensor.name.empty() || tensor.name == "__metadata__")
      throw rh::ConfigError(fmt::format("--strip-prefix leaves no valid name for \"{}\"", name));
    // FP8 weights need their scales, so they stay as they are.
    if (!options.dtype.empty() && is_floating_point(tensor.dtype) && size_of(tensor.dtype) > 1)
      tensor.dtype = *rh::parse_dtype(options.dtype);
    if (shards.empty() ||
        (options.max_shard_size > 0 && shard_size + tensor.get_size() > options.max_shard_size)) {
      shards.emplace_back();
      shard_size = 0;
    }
    shard_size += tensor.get_size();
    shards.back().push_back(std::move(tensor));
  }
  if (shards.empty())
    throw rh::ConfigError(fmt::format("{} has no tensor whose name begins with \"{}\"",
                                      reader.get_path().string(), options.prefix));
  // Wider types first, which aligns each tensor.
  for (Shard& shard : shards)
    std::ranges::stable_sort(shard, std::greater(),
                             [](const ExportedTensor& tensor) { return size_of(tensor.dtype); });
  return shards;
}

std::string encode_header(const Shard& shard) {
  Json header{{"__metadata__", {{"format", "pt"}}}};
  std::uint64_t offset = 0;
  for (const ExportedTensor& tensor : shard) {
    header[tensor.name] = {
        {"dtype",
         tensor.is_converted() ? std::string(to_string(tensor.dtype)) : tensor.source->dtype},
        {"shape", std::vector(tensor.source->shape.begin(), tensor.source->shape.end())},
        {"data_offsets", {offset, offset + tensor.get_size()}}};
    offset += tensor.get_size();
  }
  std::string json = header.dump();
  json.append((8 - json.size() % 8) % 8, ' ');
  const std::uint64_t length = json.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + json;
}

/// Whether a finite value would be rounded to an infinity.
bool has_overflow(std::span<const double> values, rh::DType dtype) {
  if (dtype == rh::DType::f64) return false;
  const double limit = dtype == rh::DType::f16    ? 0x1.ffep15
                       : dtype == rh::DType::bf16 ? 0x1.ffp127
                                                  : 0x1.ffffffp127;
  return std::ranges::any_of(
      values, [&](double value) { return std::isfinite(value) && std::abs(value) >= limit; });
}

void write_shard(rh::ModelReader& reader, const Shard& shard, rh::AtomicFileWriter& writer,
                 Progress& progress) {
  const std::string header = encode_header(shard);
  writer.get_file().write_bytes(0, header);
  std::uint64_t offset = header.size();
  Piece piece;
  Piece original;
  for (const ExportedTensor& tensor : shard) {
    for (std::int64_t first = 0; first < tensor.source->get_element_count();
         first += piece_length) {
      const rh::TensorView view = piece.read_as(reader, *tensor.source, first, tensor.dtype);
      if (tensor.is_converted() && !rh::all_finite(view) &&
          has_overflow(original.read_doubles(reader, *tensor.source, first), tensor.dtype))
        throw rh::NonFiniteError(
            fmt::format("\"{}\" has a value beyond the range of {}: choose another --dtype",
                        tensor.source->name, to_string(tensor.dtype)));
      writer.get_file().write_bytes(offset, get_bytes(view));
      writer.get_file().get_handle().start_write_back(offset, view.size_bytes());
      offset += view.size_bytes();
      progress.add_bytes(view.size_bytes());
    }
  }
  writer.finish_writing();
}

/// The shards' paths, and then for a Hugging Face model that of its index.
std::vector<fs::path> choose_paths(const rh::ModelReader& reader, std::size_t shard_count,
                                   const ExportOptions& options) {
  std::vector<fs::path> paths;
  if (options.max_shard_size == 0) {
    if (fs::is_directory(options.output))
      throw rh::ConfigError(fmt::format("{} is a directory: name a file, or use --max-shard-size",
                                        options.output.string()));
    paths.push_back(options.output);
  } else {
    for (std::size_t i = 1; i <= shard_count; ++i)
      paths.push_back(options.output /
                      fmt::format("model-{:05}-of-{:05}.safetensors", i, shard_count));
    paths.push_back(options.output / "model.safetensors.index.json");
    if (fs::exists(options.output / "model.safetensors"))
      throw rh::ConfigError(
          fmt::format("{} has a model.safetensors, which loaders would prefer to the shards",
                      options.output.string()));
  }
  for (const fs::path& path : paths) {
    if (path.filename().string().starts_with("ckpt-") ||
        (fs::exists(path) && fs::equivalent(path, reader.get_path())))
      throw rh::ConfigError(
          fmt::format("{} is the input, or has the name of a checkpoint: choose another output",
                      path.string()));
    if (!options.may_overwrite && fs::exists(path))
      throw rh::ConfigError(fmt::format("{} exists: use --force to replace it", path.string()));
  }
  return paths;
}

/// The files that an earlier export has named in `index_path`, if that is an index.
std::vector<fs::path> list_indexed_shards(const fs::path& index_path) {
  std::vector<fs::path> paths;
  if (index_path.extension() != ".json") return paths;
  Json index = Json::parse(rh::StorageClient().read_file(index_path).value_or(""), nullptr, false);
  for (const Json& value : index.is_object() ? index["weight_map"] : Json()) {
    const fs::path name = value.is_string() ? value.get<std::string>() : "";
    if (name.string().starts_with("model-") && name == name.filename())
      paths.push_back(index_path.parent_path() / name);
  }
  return paths;
}

}  // namespace

int export_checkpoint(const Selection& selection, const ExportOptions& options,
                      const rh::Storage& output_storage, bool as_json) {
  rh::ModelReader reader = open_selection(selection);
  const std::vector<Shard> shards = select_tensors(reader, options);
  const std::vector<fs::path> paths = choose_paths(reader, shards.size(), options);
  std::uint64_t total_size = 0;
  Json index;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    for (const ExportedTensor& tensor : shards[i]) {
      total_size += tensor.get_size();
      index["weight_map"][tensor.name] = paths[i].filename().string();
    }
  }
  index["metadata"]["total_size"] = total_size;

  const rh::StorageClient storage(output_storage);
  storage.create_directories(paths.front().parent_path());
  const std::vector<fs::path> old_shard_paths = list_indexed_shards(paths.back());
  // No file is published until all are written, so a failure leaves an earlier export whole.
  std::vector<std::unique_ptr<rh::AtomicFileWriter>> writers;
  {
    Progress progress("writing", total_size);
    for (std::size_t i = 0; i < shards.size(); ++i)
      write_shard(reader, shards[i],
                  *writers.emplace_back(std::make_unique<rh::AtomicFileWriter>(storage, paths[i])),
                  progress);
  }
  for (const auto& writer : writers) writer->publish_file();
  if (options.max_shard_size > 0) {
    rh::replace_file(storage, paths.back(), index.dump(2) + '\n');
    for (const fs::path& path : old_shard_paths) {
      if (!std::ranges::contains(paths, path)) storage.remove_file(path);
    }
  }

  const std::size_t count = index["weight_map"].size();
  as_json ? print_json({{"source", reader.get_path().string()},
                        {"output", options.output.string()},
                        {"tensor_count", count},
                        {"bytes", total_size}})
          : print_line(fmt::format("exported {} tensors ({}) from {} to {}", count,
                                   format_size(total_size), reader.get_path().string(),
                                   options.output.string()));
  return 0;
}

}  // namespace cli
