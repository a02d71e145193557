#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "runhook/checkpoint/block_reader.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/format.hpp"
#include "runhook/tensor/kernels/convert.hpp"
#include "runhook/tensor/kernels/copy.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE BlockReader::BlockReader(CheckpointReader& reader, const TensorEntry& entry,
                                        const ShardBlock& stored)
    : reader_(&reader),
      entry_(&entry),
      offsets_(stored.offsets),
      layout_(nullptr, parse_dtype(entry.dtype).value_or(DType::u8), stored.shape),
      checksums_(ChunkChecksums::parse_checksums(
          get_text(reader.metadata(), std::string(chunks_key_prefix) += entry.name),
          entry.end - entry.begin)) {
  if (checksums_ || reader.verified_entry_ == &entry) return;
  reader.verify(entry);
  reader.verified_entry_ = &entry;
}

RUNHOOK_INLINE void BlockReader::read_part(const ShardBlock& part,
                                           const MutableTensorView& target) {
  std::int64_t first_element = 0;
  for (std::size_t d = 0; d < offsets_.rank(); ++d)
    first_element += (part.offsets[d] - offsets_[d]) * layout_.strides()[d];
  if (checksums_ || target.data() != nullptr) read_elements(first_element, target);
}

/// Halves the box until its stored range is small, and has no gap that a read could skip.
RUNHOOK_INLINE void BlockReader::read_elements(std::int64_t first_element,
                                               const MutableTensorView& target) {
  constexpr std::int64_t max_range_size = 2 << 20;
  const auto element_size = static_cast<std::int64_t>(size_of(layout_.dtype()));
  const auto min_gap_size =
      static_cast<std::int64_t>(checksums_ ? checksums_->get_chunk_size() : 16 << 10);
  std::int64_t range_length = 1;
  std::int64_t gap_length = 0;
  std::size_t outer = 0;
  for (std::size_t d = target.rank(); d-- > 0;) {
    if (target.shape()[d] == 1) continue;
    outer = d;
    gap_length = layout_.strides()[d] - range_length;
    range_length += (target.shape()[d] - 1) * layout_.strides()[d];
  }
  if (range_length * element_size > max_range_size || gap_length * element_size >= min_gap_size) {
    const std::int64_t count = target.shape()[outer];
    read_elements(first_element, target.slice(outer, 0, count / 2));
    return read_elements(first_element + count / 2 * layout_.strides()[outer],
                         target.slice(outer, count / 2, count - count / 2));
  }

  const char* elements =
      read_range(static_cast<std::uint64_t>(first_element * element_size),
                 static_cast<std::uint64_t>((first_element + range_length) * element_size));
  if (target.data() == nullptr) return;
  if (layout_.dtype() != target.dtype() || target.dtype() == DType::boolean) {
    const auto count = static_cast<std::size_t>(range_length);
    char* converted =
        reader_->buffers_.scratch.reserve_bytes(count * size_of(target.dtype())).data();
    convert_elements(layout_.dtype(), elements, count, target.dtype(), converted);
    elements = converted;
  }
  copy_tensor({elements, target.dtype(), target.shape(), layout_.strides()}, target);
}

RUNHOOK_INLINE const char* BlockReader::read_range(std::uint64_t begin, std::uint64_t end) {
  const std::uint64_t chunk_size = checksums_ ? checksums_->get_chunk_size() : 1;
  const std::uint64_t first = begin / chunk_size * chunk_size;
  const std::uint64_t last =
      std::min((end + chunk_size - 1) / chunk_size * chunk_size, entry_->end - entry_->begin);
  const std::uint64_t offset = reader_->data_offset_ + entry_->begin;
  const std::string_view bytes = reader_->buffers_.read_ahead.read_bytes(
      reader_->file_, offset + last, offset + first, last - first);
  if (checksums_ && !checksums_->matches_bytes(first, bytes))
    reader_->throw_damaged(
        format_message("the data of {} fails its checksum", quote_json(entry_->name)));
  return bytes.data() + (begin - first);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
