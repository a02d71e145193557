#pragma once

#include <bit>
#include <cstdint>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

inline constexpr std::uint64_t double_exponent_mask = 0x7FF0'0000'0000'0000;

/// The bits of `value`. Under -ffast-math the optimizer assumes that no double is NaN, even through
/// a bit cast, so the empty assembly statement hides their origin.
inline std::uint64_t get_opaque_bits(double value) {
  auto bits = std::bit_cast<std::uint64_t>(value);
  asm("" : "+r"(bits));
  return bits;
}

inline bool is_nan(double value) { return get_opaque_bits(value) << 1 > double_exponent_mask << 1; }

}  // namespace detail

/// Like `std::isfinite`, but also correct under -ffast-math.
inline bool is_finite(double value) {
  return (detail::get_opaque_bits(value) & detail::double_exponent_mask) !=
         detail::double_exponent_mask;
}

}  // namespace runhook::inline RUNHOOK_ABI
