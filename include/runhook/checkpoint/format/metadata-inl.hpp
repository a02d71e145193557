#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE std::string_view get_text(const Metadata& metadata, std::string_view key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? std::string_view() : found->second;
}

RUNHOOK_INLINE std::optional<std::int64_t> get_integer(const Metadata& metadata,
                                                       std::string_view key) {
  return parse_integer(get_text(metadata, key));
}

RUNHOOK_INLINE void set_text(Metadata& metadata, std::string_view key, std::string_view text) {
  metadata[std::string(key)] = text;
}

RUNHOOK_INLINE void set_integer(Metadata& metadata, std::string_view key, std::int64_t value) {
  set_text(metadata, key, fmt::format_int(value).c_str());
}

RUNHOOK_INLINE void for_each_with_prefix(
    const Metadata& metadata, std::string_view prefix,
    FunctionRef<void(std::string_view name, std::string_view text)> visit) {
  for (auto entry = metadata.lower_bound(prefix);
       entry != metadata.end() && entry->first.starts_with(prefix); ++entry)
    visit(std::string_view(entry->first).substr(prefix.size()), entry->second);
}

RUNHOOK_INLINE std::string format_rank_save_id(const Metadata& metadata, std::int64_t rank) {
  const std::string_view save_id = get_text(metadata, save_id_key);
  return save_id.empty() ? std::string() : format_message("{} {}", save_id, rank);
}

RUNHOOK_INLINE std::string format_size(const Shape& size) {
  std::string text;
  for (const std::int64_t dimension : size)
    append_integer(text.empty() ? text : text += ',', dimension);
  return text;
}

RUNHOOK_INLINE std::optional<Shape> parse_size(std::string_view text) {
  Shape size;
  do {
    const std::optional<std::int64_t> dimension = parse_integer(take_field(text, ','));
    if (!dimension || *dimension < 0 || size.rank() == max_rank) return std::nullopt;
    size.push_back(*dimension);
  } while (!text.empty());
  return size;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
