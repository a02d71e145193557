#pragma once

#include "runhook/core/format.hpp"
#include "runhook/tensor/shape.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE void Shape::throw_rank_error() {
  throw ConfigError("a tensor may have at most 16 dimensions");
}

RUNHOOK_INLINE std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t size : shape) {
    if (text.size() > 1) text += ", ";
    detail::append_integer(text, size);
  }
  return text += ']';
}

}  // namespace runhook::inline RUNHOOK_ABI
