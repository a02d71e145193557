#pragma once

#include <cstddef>
#include <cstdint>
#include <expected>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>
#include <vector>

#include "runhook/core/path.hpp"
#include "runhook/os/file_types.hpp"

// File system calls. `FileSystem` and `FileHandle` give the contract of each.

namespace runhook::inline RUNHOOK_ABI::detail::os {

/// A POSIX descriptor or a Windows handle.
using FileDescriptor = std::intptr_t;

std::expected<FileDescriptor, std::error_code> open_file(const Path& path, OpenMode mode);
std::error_code read_file(FileDescriptor file, std::uint64_t offset, std::span<char> buffer,
                          std::size_t& count);
std::error_code write_file(FileDescriptor file, std::uint64_t offset, std::string_view bytes,
                           std::size_t& count);
std::error_code get_file_size(FileDescriptor file, std::uint64_t& size);
std::error_code truncate_file(FileDescriptor file, std::uint64_t size);
std::error_code sync_file(FileDescriptor file);
std::error_code close_file(FileDescriptor file);
std::error_code try_lock_file(FileDescriptor file);
void unlock_file(FileDescriptor file);
void preallocate_file(FileDescriptor file, std::uint64_t size);
void start_write_back(FileDescriptor file, std::uint64_t offset, std::uint64_t size);

std::error_code list_directory(const Path& directory, std::vector<DirectoryEntry>& entries);
std::error_code create_directory(const Path& directory);
std::error_code sync_directory(const Path& directory);
std::error_code rename_file(const Path& source, const Path& destination);
std::error_code remove_file(const Path& path);
std::optional<std::uint64_t> get_device_id(const Path& directory);

}  // namespace runhook::inline RUNHOOK_ABI::detail::os

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/os/file-inl.hpp"
#endif
