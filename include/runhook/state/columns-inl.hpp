#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "runhook/core/bytes.hpp"
#include "runhook/state/columns.hpp"
#include "runhook/tensor/kernels/copy.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline constexpr std::size_t column_chunk_size = 256 << 10;

RUNHOOK_INLINE ColumnVariable::ColumnVariable(std::shared_ptr<Container> sequence,
                                              std::size_t count, const void* element,
                                              const TensorView& field)
    : owner_(std::move(sequence)),
      sequence_(owner_->get_sequence()),
      spec_{field.dtype(), {static_cast<std::int64_t>(count)}},
      strides_{static_cast<std::int64_t>(sequence_->get_element_size() / size_of(field.dtype()))},
      piece_size_(field.is_packed() ? field.size_bytes() : size_of(field.dtype())) {
  for (std::size_t d = 0; d < field.rank(); ++d) {
    spec_.shape.push_back(field.shape()[d]);
    strides_.push_back(field.strides()[d]);
  }
  for (std::int64_t i = 0; i < (field.is_packed() ? 1 : field.size()); ++i) {
    const Shape index = field.index_of(i);
    TensorView piece = field;
    for (std::size_t d = 0; d < field.rank(); ++d) piece = piece.slice(d, index[d], 1);
    piece_offsets_.push_back(piece.data() - static_cast<const char*>(element));
  }
}

RUNHOOK_INLINE bool ColumnVariable::is_field_of(const void* element, std::size_t element_size,
                                                const TensorView& field) {
  const std::size_t number_size = size_of(field.dtype());
  const std::uintptr_t offset =
      reinterpret_cast<std::uintptr_t>(field.data()) - reinterpret_cast<std::uintptr_t>(element);
  std::size_t end = offset + number_size;
  for (std::size_t d = 0; d < field.rank(); ++d) {
    if (field.shape()[d] == 0 || field.strides()[d] < 0) return false;
    end += static_cast<std::size_t>((field.shape()[d] - 1) * field.strides()[d]) * number_size;
  }
  return offset < element_size && end <= element_size && element_size % number_size == 0 &&
         field.rank() < max_rank;
}

RUNHOOK_INLINE TensorSpec ColumnVariable::spec() const { return spec_; }

RUNHOOK_INLINE void ColumnVariable::read(FunctionRef<void(const TensorView&)> use) const {
  const std::size_t count = get_row_count();
  if (count == 0) return use({nullptr, spec_.dtype, spec_.shape});
  if (!is_addressable())
    return transfer_rows(Direction::gather, count,
                         [&](const MutableTensorView& view) { use(view); });
  use({static_cast<char*>(sequence_->get_element(0)) + piece_offsets_[0], spec_.dtype, spec_.shape,
       strides_});
}

RUNHOOK_INLINE void ColumnVariable::write(const Shape& /*shape*/,
                                          FunctionRef<void(const MutableTensorView&)> fill) {
  transfer_rows(Direction::scatter, get_row_count(), fill);
}

RUNHOOK_INLINE void ColumnVariable::read_chunks(FunctionRef<void(const TensorView&)> use) const {
  transfer_rows(Direction::gather, column_chunk_size / get_row_size() + 1,
                [&](const MutableTensorView& view) { use(view); });
}

RUNHOOK_INLINE void ColumnVariable::write_chunks(const Shape& /*shape*/,
                                                 FunctionRef<void(const MutableTensorView&)> fill) {
  transfer_rows(Direction::scatter, column_chunk_size / get_row_size() + 1, fill);
}

RUNHOOK_INLINE void ColumnVariable::transfer_rows(
    Direction direction, std::size_t chunk_rows,
    FunctionRef<void(const MutableTensorView&)> visit) const {
  const std::size_t row_size = get_row_size();
  const std::size_t element_size = sequence_->get_element_size();
  std::size_t remaining_count = get_row_count();
  ScratchBuffer scratch;
  char* buffer = scratch.reserve_bytes(std::min(chunk_rows, remaining_count) * row_size).data();
  const auto visit_chunk = [&] {
    Shape shape = spec_.shape;
    shape[0] = static_cast<std::int64_t>(chunk_rows);
    visit({buffer, spec_.dtype, shape});
  };
  std::size_t row = 0;  // Within the chunk.
  sequence_->for_each_run([&](char* elements, std::size_t run_count) {
    while (run_count > 0 && (row > 0 || remaining_count > 0)) {
      if (row == 0) {
        chunk_rows = std::min(chunk_rows, remaining_count);
        remaining_count -= chunk_rows;
        if (direction == Direction::scatter) visit_chunk();
      }
      const std::size_t count = std::min(run_count, chunk_rows - row);
      char* packed = buffer + row * row_size;
      for (const std::ptrdiff_t offset : piece_offsets_) {
        if (direction == Direction::gather) {
          copy_rows(elements + offset, element_size, packed, row_size, count, piece_size_);
        } else {
          copy_rows(packed, row_size, elements + offset, element_size, count, piece_size_);
        }
        packed += piece_size_;
      }
      elements += count * element_size;
      run_count -= count;
      row += count;
      if (row < chunk_rows) continue;
      row = 0;
      if (direction == Direction::gather) visit_chunk();
    }
  });
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
