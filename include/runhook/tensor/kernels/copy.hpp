#pragma once

#include <cstddef>

#include "runhook/tensor/tensor_view.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Copies between views of the same type and shape that do not overlap.
void copy_tensor(const TensorView& source, const MutableTensorView& destination);

/// Copies `row_count` rows of `row_size` bytes. The strides are in bytes.
void copy_rows(const char* source, std::size_t source_stride, char* destination,
               std::size_t destination_stride, std::size_t row_count, std::size_t row_size);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/tensor/kernels/copy-inl.hpp"
#endif
