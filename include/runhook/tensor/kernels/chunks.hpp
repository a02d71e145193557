#pragma once

#include <cstddef>
#include <string_view>

#include "runhook/core/function_ref.hpp"
#include "runhook/tensor/tensor_view.hpp"

// Iteration over tensors of any size and layout, in pieces that fit a bounded buffer.

namespace runhook::inline RUNHOOK_ABI::detail {

/// Visits consecutive ranges of the row-major order, of at most `max_size` bytes each.
void for_each_chunk(const TensorView& view, std::size_t max_size,
                    FunctionRef<void(const TensorView&)> visit);

/// A chunk size that stays in the cache if possible. A chunk of column-major data takes part of
/// every column, so it must be deep enough to use the cache lines that it loads.
std::size_t choose_chunk_size(const TensorView& view);

/// Visits every element once, as contiguous bytes, in the fastest order. It does not allocate.
void for_each_contiguous_range(const TensorView& view, FunctionRef<void(std::string_view)> visit);

/// Whether the elements are contiguous in some order of the dimensions.
bool is_dense(const TensorView& view);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/tensor/kernels/chunks-inl.hpp"
#endif
