#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

#include "runhook/tensor/kernels/copy.hpp"
#include "runhook/tensor/kernels/transpose.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A copy between two layouts of one shape, as nested loops around the fastest applicable kernel.
class StridedCopy {
 public:
  StridedCopy(const TensorView& source, const MutableTensorView& destination)
      : element_size_(static_cast<std::int64_t>(size_of(source.dtype()))) {
    for (std::size_t d = 0; d < source.rank(); ++d) {
      if (source.shape()[d] == 1) continue;
      axes_[rank_++] = {source.shape()[d], source.strides()[d] * element_size_,
                        destination.strides()[d] * element_size_};
    }
    if (rank_ == 0) axes_[rank_++] = {1, element_size_, element_size_};
    for (Axis& axis : std::span(axes_.data(), rank_)) {
      if (std::abs(axis.destination_stride) < std::abs(axes_[0].destination_stride))
        std::swap(axis, axes_[0]);
    }
    if (axes_[0].destination_stride != element_size_ || axes_[0].source_stride == element_size_)
      return;
    for (std::size_t d = 1; d < rank_ && kernel_rank_ == 1; ++d) {
      if (axes_[d].source_stride != element_size_) continue;
      std::swap(axes_[d], axes_[1]);
      kernel_rank_ = 2;
    }
  }

  void copy_elements(const char* source, char* destination) const {
    copy_axes(rank_, source, destination);
  }

 private:
  /// Strides are in bytes.
  struct Axis {
    std::int64_t size, source_stride, destination_stride;
  };

  [[gnu::noinline]] void copy_axes(std::size_t rank, const char* source, char* destination) const {
    if (rank > kernel_rank_) {
      const Axis& axis = axes_[rank - 1];
      const bool has_small_planes =
          rank == 3 && kernel_rank_ == 2 && axes_[0].size * axes_[1].size * element_size_ <= 8192;
      for (std::int64_t i = 0, ahead = 8; i < axis.size; ++i, ++ahead) {
        if (has_small_planes && ahead < axis.size)
          prefetch_plane(source + ahead * axis.source_stride,
                         destination + ahead * axis.destination_stride);
        copy_axes(rank - 1, source + i * axis.source_stride,
                  destination + i * axis.destination_stride);
      }
      return;
    }
    switch (element_size_) {
      case 1: return copy_inner_axes<std::uint8_t>(source, destination);
      case 2: return copy_inner_axes<std::uint16_t>(source, destination);
      case 4: return copy_inner_axes<std::uint32_t>(source, destination);
      default: return copy_inner_axes<std::uint64_t>(source, destination);
    }
  }

  /// A small plane, such as one of a convolution's, ends before the transposer's own prefetching
  /// takes effect. Its side with the longer rows is the one that is scattered over a large tensor.
  [[gnu::always_inline]] void prefetch_plane(const char* source, const char* destination) const {
    const bool is_source_scattered = axes_[0].size < axes_[1].size;
    const Axis& outer = axes_[is_source_scattered ? 0 : 1];
    const std::int64_t row_size = axes_[is_source_scattered ? 1 : 0].size * element_size_;
    for (std::int64_t i = 0; i < outer.size; ++i)
      prefetch_bytes(is_source_scattered ? source + i * outer.source_stride
                                         : destination + i * outer.destination_stride,
                     row_size);
  }

  template <class Word>
  void copy_inner_axes(const char* source, char* destination) const {
    const Axis axis = axes_[0];
    if (kernel_rank_ == 2) {
      Transposer<Word>::transpose_matrix(source, axis.source_stride, destination,
                                         axes_[1].destination_stride, axis.size, axes_[1].size);
    } else if (axis.source_stride == element_size_ && axis.destination_stride == element_size_) {
      std::memcpy(destination, source, static_cast<std::size_t>(axis.size * element_size_));
    } else {
      for (std::int64_t i = 0; i < axis.size; ++i)
        store_unaligned(destination + i * axis.destination_stride,
                        load_unaligned<Word>(source + i * axis.source_stride));
    }
  }

  std::array<Axis, max_rank> axes_;  // The innermost first.
  std::size_t rank_ = 0;
  std::size_t kernel_rank_ = 1;
  std::int64_t element_size_;
};

RUNHOOK_INLINE void copy_tensor(const TensorView& source, const MutableTensorView& destination) {
  if (source.size() == 0) return;
  if (source.is_packed() && destination.is_packed()) {
    std::memcpy(destination.data(), source.data(), source.size_bytes());
  } else {
    StridedCopy(source, destination).copy_elements(source.data(), destination.data());
  }
}

RUNHOOK_INLINE void copy_rows(const char* source, std::size_t source_stride, char* destination,
                              std::size_t destination_stride, std::size_t row_count,
                              std::size_t row_size) {
  // Two moves of a constant size, which may overlap, take much less time than a call of memcpy.
  const auto copy_ends = [&]<std::size_t Size> {
    for (; row_count > 0; --row_count, source += source_stride, destination += destination_stride) {
      std::memcpy(destination, source, Size);
      std::memcpy(destination + row_size - Size, source + row_size - Size, Size);
    }
  };
  if (row_size == source_stride && row_size == destination_stride) {
    std::memcpy(destination, source, row_count * row_size);
  } else if (row_size > 64) {
    for (std::size_t i = 0; i < row_count; ++i)
      std::memcpy(destination + i * destination_stride, source + i * source_stride, row_size);
  } else if (row_size > 32) {
    copy_ends.operator()<32>();
  } else if (row_size >= 16) {
    copy_ends.operator()<16>();
  } else if (row_size >= 8) {
    copy_ends.operator()<8>();
  } else if (row_size >= 4) {
    copy_ends.operator()<4>();
  } else if (row_size >= 2) {
    copy_ends.operator()<2>();
  } else {
    copy_ends.operator()<1>();
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
