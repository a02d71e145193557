#pragma once

#include <cstddef>

#include "runhook/core/floating_point.hpp"
#include "runhook/core/format.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE std::string vformat_message(fmt::string_view format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

RUNHOOK_INLINE void append_integer(std::string& output, std::int64_t value) {
  const fmt::format_int digits(value);
  output.append(digits.data(), digits.size());
}

RUNHOOK_INLINE void append_json_string(std::string& output, std::string_view text) {
  output += '"';
  for (const char character : text) {
    if (static_cast<unsigned char>(character) < 0x20) {
      output += format_message("\\u{:04x}", static_cast<int>(character));
      continue;
    }
    if (character == '"' || character == '\\') output += '\\';
    output += character;
  }
  output += '"';
}

RUNHOOK_INLINE std::string quote_json(std::string_view text) {
  std::string output;
  append_json_string(output, text);
  return output;
}

RUNHOOK_INLINE std::string format_number(double value, int precision) {
  if (is_nan(value)) return "nan";
  if (!is_finite(value)) return get_opaque_bits(value) >> 63 != 0 ? "-inf" : "inf";
  const bool is_integer = value > -1e15 && value < 1e15 &&
                          static_cast<double>(static_cast<std::int64_t>(value)) == value;
  return is_integer || precision == 0 ? format_message("{}", value)
                                      : format_message("{:.{}g}", value, precision);
}

RUNHOOK_INLINE std::string format_name_list(const std::vector<std::string>& names) {
  constexpr std::size_t max_count = 50;
  std::string output = names.empty() ? "none" : "";
  for (std::size_t i = 0; i < names.size() && i < max_count; ++i) {
    if (i > 0) output += ", ";
    append_json_string(output, names[i]);
  }
  if (names.size() > max_count) output += format_message(" and {} more", names.size() - max_count);
  return output;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
