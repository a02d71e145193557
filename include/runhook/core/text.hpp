#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Strict UTF-8, as JSON and protobuf readers require: no overlong form and no surrogate.
bool is_utf8(std::string_view text);

/// Returns nothing unless all of `text` is an integer.
std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<std::uint64_t> parse_hexadecimal(std::string_view text);

/// A double as its bits in hexadecimal, which keeps every value exactly.
std::string format_bits(double value);
std::optional<double> parse_bits(std::string_view text);

/// Removes the text up to and including the first `separator`, and returns it without that.
std::string_view take_field(std::string_view& text, char separator);

std::string join_strings(const std::vector<std::string>& parts, std::string_view separator);
std::string replace_all(std::string text, std::string_view pattern, std::string_view replacement);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/core/text-inl.hpp"
#endif
