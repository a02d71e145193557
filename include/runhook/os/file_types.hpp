#pragma once

#include <string>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// How `FileSystem::open` opens a file.
enum class OpenMode {
  read,    ///< For reading. The file must exist.
  create,  ///< For writing from the start. Truncates an existing file.
  update,  ///< For reading and writing. Keeps an existing file, and creates a missing one.
};

/// One result of `FileSystem::list`.
struct DirectoryEntry {
  std::string name{};         ///< In UTF-8.
  bool is_directory = false;  ///< Or a symbolic link to one.
  bool is_link = false;       ///< Whether it is a symbolic link.
};

}  // namespace runhook::inline RUNHOOK_ABI
