#pragma once

#include <string>
#include <string_view>

#include "runhook/tensor/tensor_adapter.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

bool are_elements_finite(const TensorView& view);
/// `bytes` holds contiguous elements.
bool are_elements_finite(DType dtype, std::string_view bytes);

/// The first non-finite value and its index, such as "nan at [1, 2]". There must be one.
std::string describe_non_finite(const TensorView& view);

}  // namespace detail

/// Whether no element is NaN or infinite. It is also correct under -ffast-math.
template <TensorLike T>
bool all_finite(const T& tensor) {
  bool result = true;
  detail::with_view(tensor,
                    [&](const TensorView& view) { result = detail::are_elements_finite(view); });
  return result;
}

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/tensor/finite-inl.hpp"
#endif
