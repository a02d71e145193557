#include <fmt/format.h>

#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <runhook/checkpoint/checkpoint_info.hpp>

#include "commands.hpp"
#include "piece.hpp"
#include "terminal.hpp"

namespace cli {
namespace {

template <class T>
using Both = std::array<T, 2>;

struct Difference {
  std::int64_t element_count = 0;
  /// NaN if only one side is NaN somewhere.
  double max_absolute = 0;
};

/// For 64-bit integers, which a double cannot hold exactly.
template <class Integer>
double find_max_distance(const Both<std::string_view>& bytes) {
  std::uint64_t distance = 0;
  for (std::size_t i = 0; i < bytes[0].size(); i += sizeof(Integer)) {
    Both<Integer> values{};
    for (const std::size_t side : {0U, 1U})
      std::memcpy(&values[side], &bytes[side][i], sizeof(Integer));
    distance = std::max(distance, static_cast<std::uint64_t>(std::ranges::max(values)) -
                                      static_cast<std::uint64_t>(std::ranges::min(values)));
  }
  return static_cast<double>(distance);
}

/// Elements of one type are compared by their bits, and others by their values.
Difference compare_elements(Both<rh::ModelReader>& readers,
                            const Both<const rh::ModelTensor*>& tensors, Both<Piece>& pieces,
                            Progress& progress) {
  const bool has_same_type = tensors[0]->dtype == tensors[1]->dtype;
  const std::size_t element_size = size_of(tensors[0]->get_native_dtype());
  Difference difference;
  for (std::int64_t first = 0; first < tensors[0]->get_element_count(); first += piece_length) {
    const auto read_bytes = [&](std::size_t side) {
      return get_bytes(pieces[side].read_as(readers[side], *tensors[side], first,
                                            tensors[side]->get_native_dtype()));
    };
    const Both<std::string_view> bytes{read_bytes(0), read_bytes(1)};
    progress.add_bytes(bytes[0].size());
    if (has_same_type && bytes[0] == bytes[1]) continue;
    for (std::size_t i = 0; has_same_type && i < bytes[0].size(); i += element_size)
      difference.element_count +=
          bytes[0].substr(i, element_size) != bytes[1].substr(i, element_size) ? 1 : 0;
    if (const std::string& dtype = tensors[0]->dtype;
        has_same_type && (dtype == "I64" || dtype == "U64")) {
      difference.max_absolute = std::max(difference.max_absolute,
                                         dtype == "I64" ? find_max_distance<std::int64_t>(bytes)
                                                        : find_max_distance<std::uint64_t>(bytes));
      continue;
    }

    const std::span<const double> a = pieces[0].read_doubles(readers[0], *tensors[0], first);
    const std::span<const double> b = pieces[1].read_doubles(readers[1], *tensors[1], first);
    for (std::size_t i = 0; i < a.size(); ++i) {
      if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
      if (!has_same_type) ++difference.element_count;
      const double distance = std::abs(a[i] - b[i]);
      if (std::isnan(distance) || distance > difference.max_absolute)
        difference.max_absolute = distance;
    }
  }
  return difference;
}

std::string describe_tensor(const rh::ModelTensor* tensor) {
  return tensor != nullptr ? fmt::format("{} {}", tensor->dtype, to_string(tensor->shape))
                           : "absent";
}

void diff_hparams(Both<rh::ModelReader>& readers, Json& json, Table& table) {
  std::map<std::string, Both<std::optional<std::string>>> hparams;
  for (const std::size_t side : {0U, 1U}) {
    for (const auto& [name, text] :
         rh::get_checkpoint_info(readers[side].get_main_file().metadata()).hparams)
      hparams[name][side] = text;
  }
  for (const auto& [name, texts] : hparams) {
    if (texts[0] == texts[1]) continue;
    json.push_back(
        {{"name", name}, {"a", to_json_or_null(texts[0])}, {"b", to_json_or_null(texts[1])}});
    table.push_back({"hyperparameter " + name, fmt::format("{} -> {}", texts[0].value_or("not set"),
                                                           texts[1].value_or("not set"))});
  }
}

}  // namespace

int diff_checkpoints(const fs::path& first, const fs::path& second, bool ignores_hooks,
                     bool as_json) {
  Both<rh::ModelReader> readers{rh::ModelReader(first), rh::ModelReader(second)};
  std::map<std::pair<std::string, std::int64_t>, Both<const rh::ModelTensor*>> pairs;
  for (const std::size_t side : {0U, 1U}) {
    for (const rh::ModelTensor& tensor : readers[side].get_tensors()) {
      if (!ignores_hooks || !is_hook_state(tensor))
        pairs[{tensor.name, tensor.rank.value_or(-1)}][side] = &tensor;
    }
  }
  Json json{{"a", readers[0].get_path().string()},
            {"b", readers[1].get_path().string()},
            {"tensors", Json::array()},
            {"hparams", Json::array()}};
  Table table;
  bool is_model_equal = true;
  diff_hparams(readers, json["hparams"], table);
  {
    Progress progress("comparing", sum_sizes(readers[0].get_tensors()));
    Both<Piece> pieces;
    for (const auto& [key, tensors] : pairs) {
      const auto& [a, b] = tensors;
      const rh::ModelTensor& tensor = a != nullptr ? *a : *b;
      const Both<std::string> specs{describe_tensor(a), describe_tensor(b)};
      Json entry{{"name", tensor.name},
                 {"rank", to_json_or_null(tensor.rank)},
                 {"a", specs[0]},
                 {"b", specs[1]}};
      std::string text = specs[0] == specs[1] ? "" : fmt::format("{} -> {}", specs[0], specs[1]);
      if (a != nullptr && b != nullptr && a->shape == b->shape &&
          a->get_element_count() == b->get_element_count()) {
        const Difference difference = compare_elements(readers, tensors, pieces, progress);
        if (text.empty() && difference.element_count == 0) continue;
        entry["different_count"] = difference.element_count;
        entry["max_difference"] = difference.max_absolute;
        text += fmt::format("{}{} of {} elements differ, by up to {:.6g}", text.empty() ? "" : ", ",
                            difference.element_count, tensor.get_element_count(),
                            difference.max_absolute);
      }
      is_model_equal = is_model_equal && is_hook_state(tensor);
      json["tensors"].push_back(std::move(entry));
      table.push_back({format_label(tensor), text});
    }
  }
  const std::size_t count = json["tensors"].size();
  json["equal"] = count == 0;
  if (as_json) {
    print_json(json);
  } else {
    print_line(
        fmt::format("{} -> {}", readers[0].get_path().string(), readers[1].get_path().string()));
    print_table(table);
    print_line(count == 0 ? fmt::format("all {} tensors are equal", pairs.size())
                          : fmt::format("{} of {} tensors differ", count, pairs.size()));
    if (count > 0 && is_model_equal)
      print_line("all of those are hooks' state, which --ignore-hooks skips");
  }
  return count == 0 ? 0 : 1;
}

}  // namespace cli
