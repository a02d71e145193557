#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <expected>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "runhook/os/file.hpp"
#include "runhook/os/posix/error.hpp"
#include "runhook/os/posix/process_state.hpp"

namespace runhook::inline RUNHOOK_ABI::detail::os {

static_assert(sizeof(off_t) == 8, "runhook needs 64-bit file offsets: -D_FILE_OFFSET_BITS=64");

inline std::expected<FileDescriptor, std::error_code> open_descriptor(const Path& path, int flags) {
  // Close-on-exec, or a child process would keep the locks alive.
  const int descriptor = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor < 0) return std::unexpected(get_error_if(true));
  if (descriptor > STDERR_FILENO) return descriptor;
  // A standard stream is closed. With its number, this file would receive that stream's output.
  const int duplicate = ::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  const std::error_code error = get_error_if(duplicate < 0);
  ::close(descriptor);
  if (error) return std::unexpected(error);
  return duplicate;
}

inline std::error_code record_transfer(ssize_t result, std::size_t& count) {
  count = result < 0 ? 0 : static_cast<std::size_t>(result);
  return get_error_if(result < 0);
}

RUNHOOK_INLINE std::expected<FileDescriptor, std::error_code> open_file(const Path& path,
                                                                        OpenMode mode) {
  if (mode != OpenMode::update)
    return open_descriptor(path, mode == OpenMode::read ? O_RDONLY : O_WRONLY | O_CREAT | O_TRUNC);
  process_state::ProcessState& state = process_state::get_process_state();
  const std::scoped_lock lock(state.mutex);
  const auto file = open_descriptor(path, O_RDWR | O_CREAT);
  if (file) state.lockable_descriptors.push_back(static_cast<int>(*file));
  return file;
}

RUNHOOK_INLINE std::error_code read_file(FileDescriptor file, std::uint64_t offset,
                                         std::span<char> buffer, std::size_t& count) {
  return record_transfer(
      ::pread(static_cast<int>(file), buffer.data(), buffer.size(), static_cast<off_t>(offset)),
      count);
}

RUNHOOK_INLINE std::error_code write_file(FileDescriptor file, std::uint64_t offset,
                                          std::string_view bytes, std::size_t& count) {
  return record_transfer(
      ::pwrite(static_cast<int>(file), bytes.data(), bytes.size(), static_cast<off_t>(offset)),
      count);
}

RUNHOOK_INLINE std::error_code get_file_size(FileDescriptor file, std::uint64_t& size) {
  struct stat status{};
  if (::fstat(static_cast<int>(file), &status) != 0) return get_error_if(true);
  if (S_ISDIR(status.st_mode)) return std::make_error_code(std::errc::is_a_directory);
  size = static_cast<std::uint64_t>(status.st_size);
  return {};
}

RUNHOOK_INLINE std::error_code truncate_file(FileDescriptor file, std::uint64_t size) {
  return get_error_if(::ftruncate(static_cast<int>(file), static_cast<off_t>(size)) != 0);
}

RUNHOOK_INLINE std::error_code sync_file(FileDescriptor file) {
#if defined(F_FULLFSYNC)
  // On macOS, fsync leaves the data in the drive's cache. Network mounts support only fsync.
  if (::fcntl(static_cast<int>(file), F_FULLFSYNC) == 0) return {};
  if (errno != ENOTSUP && errno != ENOTTY && errno != EINVAL) return get_error_if(true);
#endif
  return get_error_if(::fsync(static_cast<int>(file)) != 0);
}

RUNHOOK_INLINE std::error_code close_file(FileDescriptor file) {
  {
    process_state::ProcessState& state = process_state::get_process_state();
    const std::scoped_lock lock(state.mutex);
    std::erase(state.lockable_descriptors, static_cast<int>(file));
  }
  return get_error_if(::close(static_cast<int>(file)) != 0);
}

RUNHOOK_INLINE std::error_code try_lock_file(FileDescriptor file) {
  return get_error_if(::flock(static_cast<int>(file), LOCK_EX | LOCK_NB) != 0);
}

RUNHOOK_INLINE void unlock_file(FileDescriptor file) { ::flock(static_cast<int>(file), LOCK_UN); }

RUNHOOK_INLINE void preallocate_file([[maybe_unused]] FileDescriptor file,
                                     [[maybe_unused]] std::uint64_t size) {
#if defined(__linux__)
  (void)::fallocate(static_cast<int>(file), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size));
#endif
}

RUNHOOK_INLINE void start_write_back([[maybe_unused]] FileDescriptor file,
                                     [[maybe_unused]] std::uint64_t offset,
                                     [[maybe_unused]] std::uint64_t size) {
#if defined(__linux__)
  (void)::sync_file_range(static_cast<int>(file), static_cast<off_t>(offset),
                          static_cast<off_t>(size), SYNC_FILE_RANGE_WRITE);
#endif
}

RUNHOOK_INLINE std::error_code list_directory(const Path& directory,
                                              std::vector<DirectoryEntry>& entries) {
  const auto close_stream = [](DIR* stream) { ::closedir(stream); };
  const std::unique_ptr<DIR, decltype(close_stream)> stream(::opendir(directory.c_str()),
                                                            close_stream);
  if (!stream) return get_error_if(true);
  entries.clear();
  while (true) {
    errno = 0;
    const dirent* entry = ::readdir(stream.get());
    if (entry == nullptr) return get_error_if(errno != 0);
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    const auto get_mode = [&](int flags) {
      struct stat status{};
      ::fstatat(::dirfd(stream.get()), entry->d_name, &status, flags);
      return status.st_mode;
    };
    const bool needs_stat = entry->d_type == DT_UNKNOWN || entry->d_type == DT_LNK;
    entries.push_back({.name = std::string(name),
                       .is_directory = needs_stat ? S_ISDIR(get_mode(0)) : entry->d_type == DT_DIR,
                       .is_link = needs_stat && S_ISLNK(get_mode(AT_SYMLINK_NOFOLLOW))});
  }
}

RUNHOOK_INLINE std::error_code create_directory(const Path& directory) {
  const std::error_code error = get_error_if(::mkdir(directory.c_str(), 0777) != 0);
  struct stat status{};
  if (!error || ::stat(directory.c_str(), &status) != 0) return error;
  return S_ISDIR(status.st_mode) ? std::error_code()
                                 : std::make_error_code(std::errc::not_a_directory);
}

RUNHOOK_INLINE std::error_code sync_directory(const Path& directory) {
  const auto file = open_file(directory, OpenMode::read);
  const std::error_code error = file ? sync_file(*file) : file.error();
  if (file) ::close(static_cast<int>(*file));
  // These mean that the directory does not support fsync, not that data was lost.
  for (const int unsupported : {EINVAL, ENOTSUP, ENOSYS, EROFS, EACCES}) {
    if (error.value() == unsupported) return {};
  }
  return error;
}

RUNHOOK_INLINE std::error_code rename_file(const Path& source, const Path& destination) {
  return get_error_if(::rename(source.c_str(), destination.c_str()) != 0);
}

RUNHOOK_INLINE std::error_code remove_file(const Path& path) {
  return get_error_if(::unlink(path.c_str()) != 0);
}

RUNHOOK_INLINE std::optional<std::uint64_t> get_device_id(const Path& directory) {
  struct stat status{};
  if (::stat(directory.c_str(), &status) != 0) return std::nullopt;
  return status.st_dev;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail::os
