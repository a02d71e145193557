#pragma once

#include "runhook/state/saved_value.hpp"
#include "runhook/tensor/kernels/copy.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE SavedValue::SavedValue(const Variable& variable) {
  variable.read([&](const TensorView& view) {
    spec_ = {view.dtype(), view.shape()};
    bytes_.resize(view.size_bytes());
    copy_tensor(view, {bytes_.data(), spec_.dtype, spec_.shape});
  });
}

RUNHOOK_INLINE void SavedValue::write_to(Variable& variable) const {
  variable.write(spec_.shape, [&](const MutableTensorView& view) {
    copy_tensor({bytes_.data(), spec_.dtype, spec_.shape}, view);
  });
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
