#pragma once

#include <cstddef>

#include "runhook/tensor/dtype.hpp"

// Each function takes `count` contiguous elements of any alignment.

namespace runhook::inline RUNHOOK_ABI::detail {

/// Exact, except that integers beyond 2^53 are rounded.
void convert_to_doubles(DType dtype, const char* source, std::size_t count, double* destination);

/// Converts through double, which holds every type that can be widened. Floating-point results
/// round to nearest. Integers truncate towards zero and saturate, and NaN becomes 0.
void convert_elements(DType source_dtype, const char* source, std::size_t count,
                      DType destination_dtype, char* destination);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/tensor/kernels/convert-inl.hpp"
#endif
