#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "runhook/core/bytes.hpp"
#include "runhook/core/floating_point.hpp"
#include "runhook/tensor/kernels/convert.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

enum class Float8E4M3 : std::uint8_t {};
enum class Float8E5M2 : std::uint8_t {};

/// Calls `visitor.operator()<T>()` with the C++ type of `dtype`.
template <class Visitor>
void visit_dtype(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::boolean: return visitor.template operator()<bool>();
    case DType::u8: return visitor.template operator()<std::uint8_t>();
    case DType::i8: return visitor.template operator()<std::int8_t>();
    case DType::u16: return visitor.template operator()<std::uint16_t>();
    case DType::i16: return visitor.template operator()<std::int16_t>();
    case DType::u32: return visitor.template operator()<std::uint32_t>();
    case DType::i32: return visitor.template operator()<std::int32_t>();
    case DType::u64: return visitor.template operator()<std::uint64_t>();
    case DType::i64: return visitor.template operator()<std::int64_t>();
    case DType::f16: return visitor.template operator()<Float16>();
    case DType::bf16: return visitor.template operator()<BFloat16>();
    case DType::f32: return visitor.template operator()<float>();
    case DType::f64: return visitor.template operator()<double>();
    case DType::f8_e4m3: return visitor.template operator()<Float8E4M3>();
    case DType::f8_e5m2: return visitor.template operator()<Float8E5M2>();
  }
}

/// Branch-free, so that loops vectorize. Without F16C, the built-in conversion is a library call.
inline float decode_float16(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7FFFU;
  const std::uint32_t normal =
      (magnitude << 13) + (magnitude >= 0x7C00 ? 0x7000'0000U : 0x3800'0000U);
  const auto subnormal = std::bit_cast<std::uint32_t>(
      static_cast<float>(static_cast<std::int32_t>(magnitude)) * 0x1p-24F);
  const std::uint32_t subnormal_mask = magnitude < 0x400 ? ~0U : 0;
  return std::bit_cast<float>((subnormal & subnormal_mask) | (normal & ~subnormal_mask) |
                              (bits & 0x8000U) << 16);
}

/// The type as which an element is loaded. A stored bool may be any byte.
template <class T>
using StoredAs = std::conditional_t<
    std::is_same_v<T, bool>, std::uint8_t,
    std::conditional_t<sizeof(T) == 2 && !std::is_integral_v<T>, std::uint16_t, T>>;

template <class T>
double decode_element(StoredAs<T> stored) {
  if constexpr (std::is_same_v<T, Float16>) {
    return decode_float16(stored);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return std::bit_cast<float>(std::uint32_t{stored} << 16);
  } else if constexpr (std::is_same_v<T, Float8E5M2>) {
    return decode_float16(static_cast<std::uint16_t>(std::to_underlying(stored) << 8));
  } else if constexpr (std::is_same_v<T, Float8E4M3>) {
    // With a fifth exponent bit, it is a half whose bias is 8 higher.
    const unsigned bits = std::to_underlying(stored);
    const unsigned magnitude = (bits & 0x7F) == 0x7F ? 0x7E00 : (bits & 0x7F) << 7;
    return decode_float16(static_cast<std::uint16_t>((bits & 0x80) << 8 | magnitude)) * 256.0F;
  } else {
    return static_cast<double>(static_cast<T>(stored));
  }
}

/// Rounds to the nearest value, with ties to even. Beyond the largest, the next code is infinity or
/// NaN.
template <class T>
T encode_float8(double value) {
  constexpr unsigned largest_code = std::is_same_v<T, Float8E4M3> ? 0x7E : 0x7B;
  const auto decode = [](unsigned code) { return decode_element<T>(static_cast<T>(code)); };
  const std::uint64_t bits = get_opaque_bits(value);
  const double magnitude = std::abs(value);
  unsigned code = 0;
  for (unsigned bit = 0x40; bit > 0; bit >>= 1) {
    if (code + bit <= largest_code && decode(code + bit) <= magnitude) code += bit;
  }
  const double gap =
      code < largest_code ? decode(code + 1) - decode(code) : decode(code) - decode(code - 1);
  const double midpoint = decode(code) + gap / 2;
  if (magnitude > midpoint || (magnitude == midpoint && code % 2 == 1)) ++code;
  return static_cast<T>((is_nan(value) ? 0x7F : code) | (bits >> 56 & 0x80));
}

/// Rounds to the nearest value, with ties to even. The built-in conversion is a slow library call,
/// and returns wrong values when Clang links with MinGW's libgcc.
template <class T>
T encode_half(double value) {
  constexpr std::int64_t fraction_width = std::is_same_v<T, Float16> ? 10 : 7;
  constexpr std::int64_t bias = std::is_same_v<T, Float16> ? 15 : 127;
  constexpr std::int64_t unit = std::int64_t{1} << 52;  // Of a double's exponent.
  const std::uint64_t bits = get_opaque_bits(value);
  const auto magnitude = static_cast<std::int64_t>(bits << 1 >> 1);
  const std::int64_t exponent = magnitude / unit - 1023 + bias;
  std::int64_t code = (2 * bias + 1) << fraction_width;  // Infinity.
  if (is_nan(value)) {
    code |= 1 << (fraction_width - 1);
  } else if (exponent <= 2 * bias) {
    // A subnormal result has an explicit leading bit, and fewer bits of the fraction.
    const std::int64_t unrounded = std::max<std::int64_t>(exponent, 1) * unit + magnitude % unit;
    const std::int64_t shift = 52 - fraction_width + std::clamp<std::int64_t>(1 - exponent, 0, 16);
    code = (unrounded + (std::int64_t{1} << (shift - 1)) - 1 + (unrounded >> shift & 1)) >> shift;
  }
  return std::bit_cast<T>(
      static_cast<std::uint16_t>(static_cast<std::uint64_t>(code) | (bits >> 48 & 0x8000)));
}

template <class T>
T encode_element(double value) {
  if constexpr (std::is_enum_v<T>) {
    return encode_float8<T>(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    return get_opaque_bits(value) << 1 != 0;
  } else if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (is_nan(value)) return 0;
    if (value <= static_cast<double>(Limits::lowest())) return Limits::lowest();
    return value >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<T>(value);
  } else if constexpr (sizeof(T) == 2) {
    return encode_half<T>(value);
  } else {
    return static_cast<T>(value);
  }
}

RUNHOOK_INLINE void convert_to_doubles(DType dtype, const char* source, std::size_t count,
                                       double* destination) {
  visit_dtype(dtype, [&]<class T>() {
    // At -O2, GCC vectorizes only a loop of known length over memory that cannot alias.
    constexpr std::size_t batch_size = 16;
    for (; count >= batch_size; count -= batch_size) {
      StoredAs<T> batch[batch_size];
      std::memcpy(batch, source, sizeof batch);
      for (std::size_t i = 0; i < batch_size; ++i) destination[i] = decode_element<T>(batch[i]);
      source += sizeof batch;
      destination += batch_size;
    }
    for (std::size_t i = 0; i < count; ++i)
      destination[i] = decode_element<T>(load_unaligned<StoredAs<T>>(source + i * sizeof(T)));
  });
}

RUNHOOK_INLINE void convert_elements(DType source_dtype, const char* source, std::size_t count,
                                     DType destination_dtype, char* destination) {
  std::array<double, 1024> doubles;
  for (std::size_t first = 0; first < count; first += doubles.size()) {
    const std::size_t batch_size = std::min(doubles.size(), count - first);
    convert_to_doubles(source_dtype, source + first * size_of(source_dtype), batch_size,
                       doubles.data());
    visit_dtype(destination_dtype, [&]<class T>() {
      for (std::size_t i = 0; i < batch_size; ++i)
        destination = store_unaligned(destination, encode_element<T>(doubles[i]));
    });
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
