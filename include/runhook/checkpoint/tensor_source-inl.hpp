#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/checkpoint/format/header.hpp"
#include "runhook/checkpoint/format/header_parser.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/listing.hpp"
#include "runhook/checkpoint/tensor_source.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/state/tracked_item.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline constexpr std::string_view index_suffix = ".index.json";

/// A run's latest checkpoint, or the index or the only file of a model.
inline Path find_model_file(const Path& path, const Storage& storage) {
  const StorageClient client(storage);
  if (std::optional<Path> checkpoint = latest_checkpoint(path, storage))
    return std::move(*checkpoint);
  const std::vector<DirectoryEntry> entries = client.list_directory(path);
  if (entries.empty()) return path;
  for (const std::string_view suffix : {".safetensors.index.json", ".safetensors"}) {
    StringSet names;
    for (const DirectoryEntry& entry : entries) {
      // macOS leaves a hidden "._" file beside each file that it copies.
      if (entry.name.ends_with(suffix) && !entry.name.starts_with('.')) names.insert(entry.name);
    }
    if (names.size() == 1) return join_path(path, *names.begin());
    if (const auto usual = names.find(std::string("model").append(suffix)); usual != names.end())
      return join_path(path, *usual);
    if (!names.empty())
      throw CheckpointError(
          format_message("{} has several models, or shards without an index: name one of {}",
                         format_path(path), format_name_list({names.begin(), names.end()})));
  }
  throw CheckpointError(format_message("{} has no checkpoint, safetensors file or index of shards",
                                       format_path(path)));
}

RUNHOOK_INLINE TensorSource::TensorSource(CheckpointReader reader, const Storage& storage)
    : path_(reader.path()), storage_(storage) {
  for_each_with_prefix(
      reader.metadata(), shards_key_prefix,
      [&](std::string_view /*name*/, std::string_view /*layout*/) { has_rank_shards_ = true; });
  readers_.push_back(std::move(reader));
  tensors_.reserve(get_reader().entries().size());
  for (const TensorEntry& entry : get_reader().entries()) add_tensor(get_reader(), entry);
}

RUNHOOK_INLINE TensorSource::TensorSource(const Path& path, const Storage& storage,
                                          std::vector<Rename> renames)
    : path_(find_model_file(path, storage)) {
  if (format_path(path_).ends_with(index_suffix)) {
    open_index(storage);
  } else {
    *this = TensorSource(CheckpointReader(path_, storage), storage);
  }
  renames_ = std::move(renames);
  if (!renames_.empty()) index_names();
}

RUNHOOK_INLINE std::uint64_t TensorSource::get_byte_count() const {
  std::uint64_t count = 0;
  for (const CheckpointReader& reader : readers_) count += reader.get_file_size();
  return count;
}

RUNHOOK_INLINE bool TensorSource::is_version_1() const {
  return get_text(readers_.front().metadata(), format_key) == "1";
}

RUNHOOK_INLINE std::optional<SourceTensor> TensorSource::find_tensor(std::string_view name) {
  if (renames_.empty()) {
    if (auto tensor = find_original(name)) return tensor;
  }
  for (const std::string& original : list_original_names(name)) {
    if (auto tensor = find_original(original)) return tensor;
    if (auto tensor = find_row(original)) return tensor;
    for (const CheckpointReader& reader : readers_) {
      const std::string_view kept_name = reader.has_checksums() || original == "format"
                                             ? ""
                                             : get_text(reader.metadata(), original);
      if (auto tensor = kept_name.empty() ? std::nullopt : find_original(kept_name)) return tensor;
    }
  }
  return std::nullopt;
}

RUNHOOK_INLINE std::optional<ShardedTensor> TensorSource::find_shards(std::string_view name,
                                                                      bool accepts_whole) {
  for (std::string& original :
       has_rank_shards_ ? list_original_names(name) : std::vector<std::string>()) {
    const std::string_view text =
        get_text(get_reader().metadata(), std::string(shards_key_prefix) += original);
    if (text.empty()) continue;
    if (auto layout = ShardLayout::parse_layout(text))
      return ShardedTensor{std::move(original), std::move(*layout)};
    throw DamagedCheckpointError(format_message("{} is damaged: the shards of {} are invalid",
                                                format_path(path_), quote_json(original)));
  }
  const std::optional<SourceTensor> whole = accepts_whole ? find_tensor(name) : std::nullopt;
  if (!whole || whole->row) return std::nullopt;
  const Shape shape = whole->get_shape();
  return ShardedTensor{whole->entry->name,
                       {whole->entry->dtype, shape, {{0, make_zeros(shape.rank()), shape}}},
                       whole};
}

RUNHOOK_INLINE SourceTensor TensorSource::open_block(const ShardedTensor& tensor,
                                                     const ShardBlock& block) {
  constexpr std::size_t max_open_file_count = 256;
  if (tensor.whole) return *tensor.whole;
  if (!rank_readers_.contains(block.rank)) {
    if (rank_readers_.size() == max_open_file_count)
      rank_readers_.erase(std::prev(rank_readers_.end()));
    rank_readers_.emplace(
        block.rank,
        CheckpointStore(path_.parent_path(), storage_).open_rank_file(get_reader(), block.rank));
  }
  CheckpointReader& reader = rank_readers_.at(block.rank);
  const TensorEntry* entry = reader.find(tensor.name);
  if (entry == nullptr || entry->dtype != tensor.layout.dtype || Shape(entry->shape) != block.shape)
    throw DamagedCheckpointError(format_message("{} is damaged: it lacks its block of {}",
                                                format_path(reader.path()),
                                                quote_json(tensor.name)));
  return {&reader, entry};
}

RUNHOOK_INLINE void TensorSource::for_each_under(
    std::string_view prefix, FunctionRef<void(std::string_view name, const SourceTensor&)> visit) {
  if (sorted_names_.empty()) index_names();
  for (auto name = sorted_names_.lower_bound(std::string(prefix) += '/');
       name != sorted_names_.end() && is_under_prefix(name->first, prefix); ++name)
    visit(std::string_view(name->first).substr(prefix.size() + 1), tensors_[name->second]);
}

RUNHOOK_INLINE std::string_view TensorSource::find_metadata(std::string_view key_prefix,
                                                            std::string_view name) const {
  // A rule for "old/" must also match the container "old".
  for (const std::string_view suffix : {"/", ""}) {
    for (const std::string& original : list_original_names(std::string(name).append(suffix))) {
      if (!original.ends_with(suffix)) continue;
      const std::string_view text =
          get_text(readers_.front().metadata(),
                   std::string(key_prefix).append(original, 0, original.size() - suffix.size()));
      if (!text.empty()) return text;
    }
    if (renames_.empty()) break;
  }
  return {};
}

RUNHOOK_INLINE void TensorSource::open_index(const Storage& storage) {
  const auto throw_invalid = [&](std::string_view reason) {
    throw CheckpointError(
        format_message("{} is not a valid index of shards: {}", format_path(path_), reason));
  };
  StorageFile file = StorageClient(storage).open_file(path_);
  if (file.get_size() > max_header_size)
    throw_invalid(format_message("it exceeds {} bytes", max_header_size));
  const auto weight_map = parse_shard_index(file.read_string(0, file.get_size()));
  if (!weight_map) throw_invalid(weight_map.error());
  if (weight_map->empty()) throw_invalid("it has no \"weight_map\", or an empty one");

  StringSet file_names;
  for (const auto& [name, file_name] : *weight_map) {
    if (!is_plain_file_name(file_name))
      throw_invalid(
          format_message("{} is not the name of a file beside it", quote_json(file_name)));
    file_names.insert(file_name);
  }
  readers_.reserve(file_names.size());
  for (const std::string& file_name : file_names) {
    CheckpointReader& reader =
        readers_.emplace_back(join_path(path_.parent_path(), file_name), storage);
    for (const TensorEntry& entry : reader.entries()) {
      if (get_text(*weight_map, entry.name) != file_name) continue;
      shard_index_.try_emplace(entry.name, tensors_.size());
      add_tensor(reader, entry);
    }
  }
  for (const auto& [name, file_name] : *weight_map) {
    if (!shard_index_.contains(name))
      throw_invalid(
          format_message("the shard {} lacks {}", quote_json(file_name), quote_json(name)));
  }
}

RUNHOOK_INLINE void TensorSource::index_names() {
  for (const SourceTensor& tensor : tensors_) {
    const auto [position, is_new] =
        sorted_names_.try_emplace(apply_renames(tensor.entry->name), tensor.index);
    if (!is_new)
      throw ConfigError(format_message("two tensors of {} would both be loaded as {}",
                                       format_path(path_), quote_json(position->first)));
  }
}

RUNHOOK_INLINE std::string TensorSource::apply_renames(std::string_view name) const {
  for (const Rename& rule : renames_) {
    if (name.starts_with(rule.from) && !is_hook_state(name))
      return std::string(rule.to).append(name.substr(rule.from.size()));
  }
  return std::string(name);
}

RUNHOOK_INLINE std::vector<std::string> TensorSource::list_original_names(
    std::string_view name) const {
  std::vector<std::string> names;
  const auto add_candidate = [&](std::string candidate) {
    if (apply_renames(candidate) == name) names.push_back(std::move(candidate));
  };
  for (const Rename& rule : renames_) {
    if (name.starts_with(rule.to))
      add_candidate(std::string(rule.from).append(name.substr(rule.to.size())));
  }
  add_candidate(std::string(name));
  return names;
}

RUNHOOK_INLINE std::optional<SourceTensor> TensorSource::find_original(
    std::string_view name) const {
  if (!shard_index_.empty()) {
    const auto found = shard_index_.find(name);
    return found == shard_index_.end() ? std::nullopt : std::optional(tensors_[found->second]);
  }
  const TensorEntry* entry = readers_.front().find(name);
  if (entry == nullptr) return std::nullopt;
  return tensors_[static_cast<std::size_t>(entry - readers_.front().entries().data())];
}

RUNHOOK_INLINE std::optional<SourceTensor> TensorSource::find_row(std::string_view name) const {
  for (auto slash = name.find('/'); slash != std::string_view::npos;
       slash = name.find('/', slash + 1)) {
    const std::string_view sequence = name.substr(0, slash);
    const std::size_t end = std::min(name.find('/', slash + 1), name.size());
    const std::optional<std::int64_t> row = parse_integer(name.substr(slash + 1, end - slash - 1));
    if (!row ||
        !get_text(readers_.front().metadata(), std::string(size_key_prefix).append(sequence))
             .ends_with(columns_suffix))
      continue;
    std::optional<SourceTensor> column =
        find_original(std::string(sequence).append(name.substr(end)));
    if (!column || column->entry->shape.empty() || *row < 0 || *row >= column->entry->shape[0])
      continue;
    column->row = row;
    return column;
  }
  return std::nullopt;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
