#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

using Path = std::filesystem::path;

// Names are UTF-8 throughout. On Windows, `path::string()` and `path(const char*)` need not be.

std::string format_path(const Path& path);
Path join_path(const Path& directory, std::string_view name);

/// "." for a path with no directory.
Path get_parent_directory(const Path& path);

/// Whether `name` can only denote an entry of the directory that it is appended to, on any system.
bool is_plain_file_name(std::string_view name);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/core/path-inl.hpp"
#endif
