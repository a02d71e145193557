#pragma once

#include "runhook/core/path.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE std::string format_path(const Path& path) {
  const std::u8string text = path.u8string();
  return {reinterpret_cast<const char*>(text.data()), text.size()};
}

RUNHOOK_INLINE Path join_path(const Path& directory, std::string_view name) {
  return directory / std::u8string_view(reinterpret_cast<const char8_t*>(name.data()), name.size());
}

RUNHOOK_INLINE Path get_parent_directory(const Path& path) {
  return path.has_parent_path() ? path.parent_path() : join_path({}, ".");
}

RUNHOOK_INLINE bool is_plain_file_name(std::string_view name) {
  for (const char character : name) {
    if (static_cast<unsigned char>(character) < 0x20 ||
        std::string_view("/\\:").contains(character))
      return false;
  }
  return name.find_first_not_of(". ") != std::string_view::npos;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
