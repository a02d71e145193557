#pragma once

#include <memory>
#include <string_view>

#include "runhook/core/format.hpp"
#include "runhook/session/value.hpp"
#include "runhook/tensor/kernels/copy.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE double Value::get_only_element(std::string_view name, const TensorView& view) {
  if (view.size() == 1) return view.at(view.index_of(0));
  throw ConfigError(
      detail::format_message("{} is a tensor of shape {}, but a hook needs it to be a number",
                             detail::quote_json(name), to_string(view.shape())));
}

/// A column-major matrix stays column-major, which avoids a transposition.
RUNHOOK_INLINE TensorView Value::store_copy(const TensorView& view) {
  if (!tensor_) tensor_ = std::make_unique<TensorCopy>();
  char* bytes = tensor_->buffer.reserve_bytes(view.size_bytes()).data();
  const bool is_column_major = view.rank() == 2 && view.strides()[0] == 1;
  const MutableTensorView copy =
      is_column_major ? MutableTensorView(bytes, view.dtype(), view.shape(), {1, view.shape()[0]})
                      : MutableTensorView(bytes, view.dtype(), view.shape());
  detail::copy_tensor(view, copy);
  return tensor_->view = copy;
}

}  // namespace runhook::inline RUNHOOK_ABI
