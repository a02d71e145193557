#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "runhook/core/format.hpp"
#include "runhook/tensor/finite.hpp"
#include "runhook/tensor/kernels/chunks.hpp"
#include "runhook/tensor/kernels/finite_scan.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE bool are_elements_finite(DType dtype, std::string_view bytes) {
  if (dtype == DType::f8_e4m3 || dtype == DType::f8_e5m2) {
    const int mask = dtype == DType::f8_e4m3 ? 0x7F : 0x7C;
    return std::none_of(bytes.begin(), bytes.end(),
                        [&](char byte) { return (byte & mask) == mask; });
  }
  return !is_floating_point(dtype) ||
         run_kernel<FiniteScan>(bytes, FiniteScan::get_exponent_mask(dtype));
}

RUNHOOK_INLINE bool are_elements_finite(const TensorView& view) {
  bool result = true;
  if (is_floating_point(view.dtype())) {
    for_each_contiguous_range(view, [&](std::string_view bytes) {
      result = result && are_elements_finite(view.dtype(), bytes);
    });
  }
  return result;
}

RUNHOOK_INLINE std::string describe_non_finite(const TensorView& view) {
  std::int64_t position = 0;
  bool is_found = false;
  for_each_chunk(view, 64 << 10, [&](const TensorView& chunk) {
    is_found = is_found || !are_elements_finite(chunk);
    if (!is_found) position += chunk.size();
  });
  while (is_finite(view.at(view.index_of(position)))) ++position;
  const Shape index = view.index_of(position);
  const std::string value = format_number(view.at(index));
  return view.rank() == 0 ? value : format_message("{} at {}", value, to_string(index));
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
