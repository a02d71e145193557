#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runhook/core/format.hpp"
#include "runhook/core/path.hpp"
#include "runhook/io/atomic_file_writer.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

// An object store cannot append, so a long CSV log continues there in further objects.

/// The name of the piece of `name` that begins at `offset`, or without one, the prefix of all such
/// names.
inline std::string format_tail_name(std::string_view name, std::optional<std::uint64_t> offset) {
  return format_message(".runhook-tail-{}.{}", name, offset ? std::to_string(*offset) : "");
}

inline bool is_tail_name(std::string_view name) { return name.starts_with(".runhook-tail-"); }

/// Completes a file that was downloaded from a store together with its tails.
inline void append_tail_files(const StorageClient& storage, const Path& path) {
  while (const std::optional<std::uint64_t> size = storage.get_file_size(path)) {
    const Path tail_path =
        join_path(path.parent_path(), format_tail_name(format_path(path.filename()), size));
    std::optional<StorageFile> tail = storage.open_file_if_exists(tail_path);
    if (!tail) return;
    // Atomically, since a partial append would disconnect the remaining tails.
    AtomicFileWriter writer(storage, path);
    writer.copy_file(storage, path);
    writer.get_file().copy_from(*tail, 0, *size);
    tail.reset();  // Windows may not replace or remove an open file.
    writer.publish_file();
    storage.remove_file(tail_path);
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
