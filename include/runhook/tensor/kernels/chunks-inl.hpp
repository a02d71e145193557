#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "runhook/tensor/kernels/chunks.hpp"
#include "runhook/tensor/kernels/copy.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The same elements, with the dimensions ordered so that row-major order follows memory.
inline TensorView sort_dimensions_by_stride(const TensorView& view) {
  Shape shape = view.shape();
  Shape strides = view.strides();
  for (std::size_t i = 1; i < view.rank(); ++i) {
    for (std::size_t j = i; j > 0 && std::abs(strides[j - 1]) < std::abs(strides[j]); --j) {
      std::swap(strides[j - 1], strides[j]);
      std::swap(shape[j - 1], shape[j]);
    }
  }
  return {view.data(), view.dtype(), shape, strides};
}

RUNHOOK_INLINE bool is_dense(const TensorView& view) {
  return view.is_packed() || sort_dimensions_by_stride(view).is_packed();
}

RUNHOOK_INLINE void for_each_chunk(const TensorView& view, std::size_t max_size,
                                   FunctionRef<void(const TensorView&)> visit) {
  const std::size_t size = view.size_bytes();
  if (size == 0) return;
  if (size <= max_size) return visit(view);
  std::size_t outer = 0;
  while (view.shape()[outer] == 1) ++outer;
  const std::int64_t row_count = view.shape()[outer];
  auto chunk_rows =
      static_cast<std::int64_t>(max_size / (size / static_cast<std::size_t>(row_count)));
  // Complete tiles transpose fastest.
  chunk_rows = chunk_rows >= 16 ? chunk_rows / 16 * 16 : std::max<std::int64_t>(chunk_rows, 1);
  for (std::int64_t row = 0; row < row_count; row += chunk_rows)
    for_each_chunk(view.slice(outer, row, std::min(chunk_rows, row_count - row)), max_size, visit);
}

RUNHOOK_INLINE std::size_t choose_chunk_size(const TensorView& view) {
  constexpr std::size_t cache_size = 256 << 10;
  constexpr std::size_t max_size = 32 << 20;
  constexpr std::size_t bytes_per_column = 512;
  if (view.is_packed() || view.rank() < 2 || view.strides()[0] != 1) return cache_size;
  const auto column_count = static_cast<std::size_t>(view.size() / view.shape()[0]);
  return std::clamp(column_count * bytes_per_column, cache_size, max_size);
}

RUNHOOK_INLINE void for_each_contiguous_range(const TensorView& view,
                                              FunctionRef<void(std::string_view)> visit) {
  if (view.is_packed()) return visit({view.data(), view.size_bytes()});
  const TensorView sorted = sort_dimensions_by_stride(view);
  if (sorted.is_packed()) return visit({view.data(), view.size_bytes()});
  alignas(64) std::array<char, 16 << 10> buffer;
  for_each_chunk(sorted, buffer.size(), [&](const TensorView& chunk) {
    if (chunk.is_packed()) return visit({chunk.data(), chunk.size_bytes()});
    copy_tensor(chunk, {buffer.data(), chunk.dtype(), chunk.shape()});
    visit({buffer.data(), chunk.size_bytes()});
  });
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
