#pragma once

#include "runhook/core/format.hpp"
#include "runhook/tensor/kernels/convert.hpp"
#include "runhook/tensor/tensor_view.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE double read_element(const char* data, DType dtype, const Shape& shape,
                                   const Shape& strides, const Shape& index) {
  bool is_in_range = index.rank() == shape.rank();
  std::int64_t offset = 0;
  for (std::size_t d = 0; is_in_range && d < shape.rank(); ++d) {
    is_in_range = index[d] >= 0 && index[d] < shape[d];
    if (is_in_range) offset += index[d] * strides[d];
  }
  if (!is_in_range)
    throw ConfigError(format_message("index {} is outside a tensor of shape {}", to_string(index),
                                     to_string(shape)));
  double value = 0;
  convert_to_doubles(dtype, data + offset * static_cast<std::int64_t>(size_of(dtype)), 1, &value);
  return value;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
