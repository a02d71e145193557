#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "runhook/core/config.hpp"

// Eigen's types are recognized by their members, so that a hook need not compile Eigen.
namespace Eigen {
struct half;
struct bfloat16;
}  // namespace Eigen

namespace runhook::inline RUNHOOK_ABI {

/// The element type of a tensor.
enum class DType : std::uint8_t {
  boolean,  ///< One byte, 0 or 1.
  u8,       ///< `std::uint8_t`, and `char` on every platform.
  i8,       ///< `std::int8_t`.
  u16,      ///< `std::uint16_t`.
  i16,      ///< `std::int16_t`.
  u32,      ///< `std::uint32_t`.
  i32,      ///< `std::int32_t`.
  u64,      ///< `std::uint64_t`.
  i64,      ///< `std::int64_t`.
  f16,      ///< `std::float16_t` or `Eigen::half`.
  bf16,     ///< `std::bfloat16_t` or `Eigen::bfloat16`.
  f32,      ///< `float`.
  f64,      ///< `double`.
  f8_e4m3,  ///< With no infinity, as PyTorch's float8_e4m3fn.
  f8_e5m2,  ///< As PyTorch's float8_e5m2.
};

namespace detail {

// `std::float16_t` and `std::bfloat16_t`, under names that Clang and libc++ also have.
using Float16 = _Float16;
using BFloat16 = __bf16;

struct DTypeTraits {
  std::string_view name;
  std::size_t byte_count;
  int precision_bits;
  int exponent_bits;  ///< 0 for integers.
  bool is_signed;
};

inline constexpr std::array<DTypeTraits, 15> dtype_traits{{
    {"BOOL", 1, 1, 0, false},
    {"U8", 1, 8, 0, false},
    {"I8", 1, 7, 0, true},
    {"U16", 2, 16, 0, false},
    {"I16", 2, 15, 0, true},
    {"U32", 4, 32, 0, false},
    {"I32", 4, 31, 0, true},
    {"U64", 8, 64, 0, false},
    {"I64", 8, 63, 0, true},
    {"F16", 2, 11, 5, true},
    {"BF16", 2, 8, 8, true},
    {"F32", 4, 24, 8, true},
    {"F64", 8, 53, 11, true},
    {"F8_E4M3", 1, 4, 4, true},
    {"F8_E5M2", 1, 3, 5, true},
}};

constexpr const DTypeTraits& get_traits(DType dtype) {
  return dtype_traits[std::to_underlying(dtype)];
}

/// Whether every value of `source` is also a value of `destination`.
constexpr bool is_exact_widening(DType source, DType destination) {
  const DTypeTraits& from = get_traits(source);
  const DTypeTraits& to = get_traits(destination);
  return to.precision_bits >= from.precision_bits && to.exponent_bits >= from.exponent_bits &&
         (to.is_signed || !from.is_signed);
}

template <class T>
constexpr std::optional<DType> find_dtype() {
  if constexpr (std::is_enum_v<T>) {
    return find_dtype<std::underlying_type_t<T>>();
  } else if constexpr (std::is_integral_v<T>) {
    if (std::is_same_v<T, bool>) return DType::boolean;
    // Plain char is signed on x86 and unsigned on Arm, and a file must be valid on both.
    const bool is_signed = std::is_signed_v<T> && !std::is_same_v<T, char>;
    switch (sizeof(T)) {
      case 1: return is_signed ? DType::i8 : DType::u8;
      case 2: return is_signed ? DType::i16 : DType::u16;
      case 4: return is_signed ? DType::i32 : DType::u32;
      case 8: return is_signed ? DType::i64 : DType::u64;
      default: return std::nullopt;
    }
  } else {
    if (std::is_same_v<T, Eigen::half> || std::is_same_v<T, Float16>) return DType::f16;
    if (std::is_same_v<T, Eigen::bfloat16> || std::is_same_v<T, BFloat16>) return DType::bf16;
    if (std::is_same_v<T, float>) return DType::f32;
    if (std::is_same_v<T, double>) return DType::f64;
    return std::nullopt;
  }
}

}  // namespace detail

/// A type that a tensor can hold: bool, an integer, an enum, float, double, or a 16-bit
/// floating-point type of Eigen or of `<stdfloat>`.
template <class T>
concept Number = detail::find_dtype<std::remove_cv_t<T>>().has_value();

/// The `DType` that stores a `T`. An enum has that of its underlying type.
template <Number T>
inline constexpr DType dtype_of = *detail::find_dtype<std::remove_cv_t<T>>();

/// The name that safetensors uses, such as "F32".
constexpr std::string_view to_string(DType dtype) { return detail::get_traits(dtype).name; }

/// The size of one element in bytes.
constexpr std::size_t size_of(DType dtype) { return detail::get_traits(dtype).byte_count; }

/// The inverse of `to_string`. Returns nothing for a type that runhook does not support.
constexpr std::optional<DType> parse_dtype(std::string_view name) {
  for (std::size_t i = 0; i < detail::dtype_traits.size(); ++i) {
    if (detail::dtype_traits[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

/// False for bool and the integers.
constexpr bool is_floating_point(DType dtype) {
  return detail::get_traits(dtype).exponent_bits > 0;
}

}  // namespace runhook::inline RUNHOOK_ABI
