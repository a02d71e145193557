#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "runhook/tensor/tensor_view.hpp"

namespace runhook::inline RUNHOOK_ABI::detail::png {

inline constexpr std::string_view signature = "\x89PNG\r\n\x1A\n";
inline constexpr std::size_t width_offset = 16;
inline constexpr std::size_t height_offset = 20;

/// Encodes without compression, which needs no library and costs the training loop least. Throws
/// `ConfigError` if `pixels` does not have the shape of an image.
std::string encode_image(const TensorView& pixels);

}  // namespace runhook::inline RUNHOOK_ABI::detail::png

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/summary/format/png-inl.hpp"
#endif
