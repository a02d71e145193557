#pragma once

#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "runhook/core/floating_point.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE bool is_utf8(std::string_view text) {
  for (std::size_t i = 0; i < text.size();) {
    const auto lead = static_cast<unsigned char>(text[i++]);
    if (lead < 0x80) continue;
    if (lead < 0xC2 || lead > 0xF4) return false;
    const std::size_t trailing_count = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
    if (text.size() - i < trailing_count) return false;
    std::uint32_t code_point = lead & (0x3FU >> trailing_count);
    for (const char byte : text.substr(i, trailing_count)) {
      if ((byte & 0xC0) != 0x80) return false;
      code_point = code_point << 6 | static_cast<std::uint32_t>(byte & 0x3F);
    }
    const std::uint32_t minimum = trailing_count == 3   ? 0x10000
                                  : trailing_count == 2 ? 0x800
                                                        : 0x80;
    const bool is_surrogate = code_point >= 0xD800 && code_point < 0xE000;
    if (code_point < minimum || code_point > 0x10FFFF || is_surrogate) return false;
    i += trailing_count;
  }
  return true;
}

template <class Integer, int Base>
std::optional<Integer> parse_digits(std::string_view text) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, Base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

RUNHOOK_INLINE std::optional<std::int64_t> parse_integer(std::string_view text) {
  return parse_digits<std::int64_t, 10>(text);
}

RUNHOOK_INLINE std::optional<std::uint64_t> parse_hexadecimal(std::string_view text) {
  return parse_digits<std::uint64_t, 16>(text);
}

RUNHOOK_INLINE std::string_view take_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(field.size() + (field.size() < text.size() ? 1 : 0));
  return field;
}

RUNHOOK_INLINE std::string join_strings(const std::vector<std::string>& parts,
                                        std::string_view separator) {
  std::string output;
  for (const std::string& part : parts) {
    if (&part != parts.data()) output += separator;
    output += part;
  }
  return output;
}

RUNHOOK_INLINE std::string replace_all(std::string text, std::string_view pattern,
                                       std::string_view replacement) {
  for (auto index = text.find(pattern); index != std::string::npos;
       index = text.find(pattern, index + replacement.size())) {
    text.replace(index, pattern.size(), replacement);
  }
  return text;
}

RUNHOOK_INLINE std::string format_bits(double value) {
  return format_message("{:x}", get_opaque_bits(value));
}

RUNHOOK_INLINE std::optional<double> parse_bits(std::string_view text) {
  const std::optional<std::uint64_t> bits = parse_hexadecimal(text);
  return bits ? std::optional(std::bit_cast<double>(*bits)) : std::nullopt;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
