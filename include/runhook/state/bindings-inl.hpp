#pragma once

#include "runhook/core/format.hpp"
#include "runhook/state/bindings.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE TensorSpec ObjectVariableBase::spec() const {
  const MutableTensorView view = get_view();
  return {view.dtype(), view.shape()};
}

RUNHOOK_INLINE void ObjectVariableBase::read(FunctionRef<void(const TensorView&)> use) const {
  use(get_view());
}

RUNHOOK_INLINE void ObjectVariableBase::write(const Shape& shape,
                                              FunctionRef<void(const MutableTensorView&)> fill) {
  if (shape != get_view().shape()) resize_object(shape);
  const MutableTensorView view = get_view();
  if (view.shape() != shape)
    throw CheckpointError(format_message("a variable was resized to {}, but then had the shape {}",
                                         to_string(shape), to_string(view.shape())));
  fill(view);
}

RUNHOOK_INLINE bool ObjectVariableBase::can_take(const Shape& shape) const {
  return shape.rank() == get_view().rank() && can_resize(shape);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
