#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runhook/checkpoint/block_reader.hpp"
#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/model_reader.hpp"
#include "runhook/checkpoint/shard_load.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE ModelReader::ModelReader(const detail::Path& path, const Storage& storage)
    : storage_(storage), source_(path, storage) {
  using namespace detail;
  const auto add_entry = [&](const TensorEntry& entry, std::optional<std::int64_t> rank) {
    tensors_.push_back(
        {entry.name, entry.dtype, Shape(entry.shape), entry.end - entry.begin, rank});
  };
  for (const SourceTensor& tensor : source_.get_tensors()) add_entry(*tensor.entry, std::nullopt);
  const Metadata& metadata = get_main_file().metadata();
  for_each_with_prefix(
      metadata, shards_key_prefix, [&](std::string_view name, std::string_view /*layout*/) {
        const ShardLayout layout =
            source_.find_shards(name, false).value_or(ShardedTensor()).layout;
        ModelTensor& tensor = tensors_.emplace_back(
            ModelTensor{std::string(name), layout.dtype, layout.global_shape});
        tensor.byte_count = static_cast<std::uint64_t>(tensor.shape.element_count()) *
                            size_of(tensor.get_native_dtype());
      });
  for (std::int64_t rank = 0; rank < get_rank_file_count(get_main_file()); ++rank) {
    for (const TensorEntry& entry : open_rank_file(rank).entries()) {
      if (!metadata.contains(std::string(shards_key_prefix).append(entry.name)))
        add_entry(entry, rank);
    }
  }
}

RUNHOOK_INLINE void ModelReader::read_elements(const ModelTensor& tensor,
                                               std::int64_t first_element,
                                               const MutableTensorView& target) {
  using namespace detail;
  if (target.rank() != 1 || !target.is_packed() || first_element < 0 ||
      first_element > tensor.get_element_count() - target.size())
    throw ConfigError(format_message("cannot read {} elements of {} from element {} on",
                                     to_string(target.shape()), quote_json(tensor.name),
                                     first_element));
  if (target.size() == 0) return;
  if (const auto shards = tensor.rank ? std::nullopt : source_.find_shards(tensor.name, false))
    return read_from_shards(*shards, first_element, target);
  SourceTensor stored = tensor.rank ? SourceTensor{&open_rank_file(*tensor.rank)}
                                    : source_.find_tensor(tensor.name).value_or(SourceTensor());
  if (tensor.rank) stored.entry = stored.reader->find(tensor.name);
  if (stored.entry == nullptr)
    throw CheckpointError(
        format_message("{} has no tensor {}", format_path(get_path()), quote_json(tensor.name)));
  BlockReader(*stored.reader, *stored.entry, {0, {0}, {tensor.get_element_count()}})
      .read_part({0, {first_element}, target.shape()}, target);
}

RUNHOOK_INLINE CheckpointReader& ModelReader::open_rank_file(std::int64_t rank) {
  if (!rank_file_ || rank_file_->first != rank)
    rank_file_.emplace(
        rank,
        CheckpointStore(get_path().parent_path(), storage_).open_rank_file(get_main_file(), rank));
  return rank_file_->second;
}

/// A range in row-major order is a few boxes.
RUNHOOK_INLINE void ModelReader::read_from_shards(const detail::ShardedTensor& shards,
                                                  std::int64_t first_element,
                                                  MutableTensorView target) {
  using namespace detail;
  const TensorView whole(nullptr, DType::u8, shards.layout.global_shape);
  while (target.size() > 0) {
    ShardBlock box{0, whole.index_of(first_element), whole.shape()};
    std::size_t d = 0;
    for (; first_element % whole.strides()[d] != 0 || whole.strides()[d] > target.size(); ++d)
      box.shape[d] = 1;
    box.shape[d] = std::min(target.size() / whole.strides()[d], whole.shape()[d] - box.offsets[d]);
    ShardLoad(source_, shards, box, 1).read_blocks({target.data(), target.dtype(), box.shape});
    const std::int64_t count = box.shape.element_count();
    first_element += count;
    target = target.slice(0, count, target.size() - count);
  }
}

}  // namespace runhook::inline RUNHOOK_ABI
