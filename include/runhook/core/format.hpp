#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// `fmt::format` with one out-of-line body, which keeps error paths small and quick to compile.
std::string vformat_message(fmt::string_view format, fmt::format_args args);

template <class... Args>
std::string format_message(fmt::format_string<const Args&...> format, const Args&... args) {
#if FMT_VERSION >= 100000
  return vformat_message(format.get(), fmt::make_format_args(args...));
#else
  return vformat_message(format, fmt::make_format_args(args...));
#endif
}

void append_integer(std::string& output, std::int64_t value);
void append_json_string(std::string& output, std::string_view text);

/// `text` as a JSON string, which is also how messages show names.
std::string quote_json(std::string_view text);

/// Integers in full, and other values to `precision` digits. A `precision` of 0 gives the shortest
/// text that parses back exactly.
std::string format_number(double value, int precision = 6);

/// The first 50 of `names`, quoted, or "none".
std::string format_name_list(const std::vector<std::string>& names);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/core/format-inl.hpp"
#endif
