#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <expected>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "runhook/os/file.hpp"
#include "runhook/os/windows/api.hpp"

namespace runhook::inline RUNHOOK_ABI::detail::os {

inline constexpr win32::Dword directory_attribute = 0x10;
inline constexpr win32::Dword reparse_point_attribute = 0x400;
/// Far past the end of the file, since other processes cannot read a locked range.
inline constexpr std::uint64_t lock_offset = 1 << 30;

inline win32::Handle to_handle(FileDescriptor file) { return std::bit_cast<win32::Handle>(file); }

inline win32::Dword limit_transfer_size(std::size_t size) {
  return static_cast<win32::Dword>(std::min<std::size_t>(size, 1 << 30));
}

inline bool has_entry(const Path& path) {
  return win32::get_file_attributes(path.c_str()) != ~win32::Dword{0};
}

inline bool has_directory_attribute(const Path& path) {
  return (win32::get_file_attributes(path.c_str()) & directory_attribute) != 0;
}

RUNHOOK_INLINE std::expected<FileDescriptor, std::error_code> open_file(const Path& path,
                                                                        OpenMode mode) {
  constexpr win32::Dword read_access = 0x8000'0000, write_access = 0x4000'0000, share_all = 7,
                         normal_attributes = 0x80;
  constexpr win32::Dword create_always = 2, open_existing = 3, open_always = 4;
  const win32::Dword disposition = mode == OpenMode::read     ? open_existing
                                   : mode == OpenMode::create ? create_always
                                                              : open_always;
  const win32::Handle handle = win32::create_file(
      path.c_str(), mode == OpenMode::read ? read_access : read_access | write_access, share_all,
      nullptr, disposition, normal_attributes, nullptr);
  if (win32::is_invalid_handle(handle)) return std::unexpected(win32::get_error_if(true));
  return std::bit_cast<FileDescriptor>(handle);
}

RUNHOOK_INLINE std::error_code read_file(FileDescriptor file, std::uint64_t offset,
                                         std::span<char> buffer, std::size_t& count) {
  constexpr win32::Dword end_of_file = 38;
  win32::Overlapped position{.offset = offset};
  win32::Dword transferred = 0;
  const bool has_failed =
      win32::read_file(to_handle(file), buffer.data(), limit_transfer_size(buffer.size()),
                       &transferred, &position) == 0;
  count = transferred;
  return win32::get_error_if(has_failed && win32::get_last_error() != end_of_file);
}

RUNHOOK_INLINE std::error_code write_file(FileDescriptor file, std::uint64_t offset,
                                          std::string_view bytes, std::size_t& count) {
  win32::Overlapped position{.offset = offset};
  win32::Dword transferred = 0;
  const bool has_failed =
      win32::write_file(to_handle(file), bytes.data(), limit_transfer_size(bytes.size()),
                        &transferred, &position) == 0;
  count = transferred;
  return win32::get_error_if(has_failed);
}

RUNHOOK_INLINE std::error_code get_file_size(FileDescriptor file, std::uint64_t& size) {
  return win32::get_error_if(win32::get_file_size(to_handle(file), &size) == 0);
}

RUNHOOK_INLINE std::error_code truncate_file(FileDescriptor file, std::uint64_t size) {
  constexpr int end_of_file_info = 6;
  return win32::get_error_if(
      win32::set_file_information(to_handle(file), end_of_file_info, &size, sizeof size) == 0);
}

RUNHOOK_INLINE std::error_code sync_file(FileDescriptor file) {
  return win32::get_error_if(win32::flush_file(to_handle(file)) == 0);
}

RUNHOOK_INLINE std::error_code close_file(FileDescriptor file) {
  return win32::get_error_if(win32::close_handle(to_handle(file)) == 0);
}

RUNHOOK_INLINE std::error_code try_lock_file(FileDescriptor file) {
  constexpr win32::Dword exclusive_without_waiting = 3;
  win32::Overlapped position{.offset = lock_offset};
  return win32::get_error_if(
      win32::lock_file(to_handle(file), exclusive_without_waiting, 0, 1, 0, &position) == 0);
}

RUNHOOK_INLINE void unlock_file(FileDescriptor file) {
  win32::Overlapped position{.offset = lock_offset};
  win32::unlock_file(to_handle(file), 0, 1, 0, &position);
}

RUNHOOK_INLINE void preallocate_file(FileDescriptor /*file*/, std::uint64_t /*size*/) {}

RUNHOOK_INLINE void start_write_back(FileDescriptor /*file*/, std::uint64_t /*offset*/,
                                     std::uint64_t /*size*/) {}

RUNHOOK_INLINE std::error_code list_directory(const Path& directory,
                                              std::vector<DirectoryEntry>& entries) {
  constexpr win32::Dword no_more_files = 18, utf8_code_page = 65001;
  if (has_entry(directory) && !has_directory_attribute(directory))
    return std::make_error_code(std::errc::not_a_directory);
  win32::FindData entry{};
  const win32::Handle search = win32::find_first_file((directory / L"*").c_str(), &entry);
  if (win32::is_invalid_handle(search)) return win32::get_error_if(true);
  const std::unique_ptr<void, int (*)(win32::Handle)> search_owner(search, win32::close_search);
  entries.clear();
  do {
    std::array<char, 1024> buffer{};
    win32::convert_to_multibyte(utf8_code_page, 0, entry.name, -1, buffer.data(), buffer.size(),
                                nullptr, nullptr);
    const std::string_view name = buffer.data();
    if (name == "." || name == "..") continue;
    entries.push_back({.name = std::string(name),
                       .is_directory = (entry.attributes & directory_attribute) != 0,
                       .is_link = (entry.attributes & reparse_point_attribute) != 0});
  } while (win32::find_next_file(search, &entry) != 0);
  return win32::get_error_if(win32::get_last_error() != no_more_files);
}

RUNHOOK_INLINE std::error_code create_directory(const Path& directory) {
  const std::error_code error =
      win32::get_error_if(win32::create_directory(directory.c_str(), nullptr) == 0);
  if (!error || !has_entry(directory)) return error;
  return has_directory_attribute(directory) ? std::error_code()
                                            : std::make_error_code(std::errc::not_a_directory);
}

/// NTFS journals directory changes in order, and `rename_file` writes through.
RUNHOOK_INLINE std::error_code sync_directory(const Path& /*directory*/) { return {}; }

RUNHOOK_INLINE std::error_code rename_file(const Path& source, const Path& destination) {
  constexpr win32::Dword replace_existing = 1, write_through = 8;
  return win32::get_error_if(
      win32::move_file(source.c_str(), destination.c_str(), replace_existing | write_through) == 0);
}

RUNHOOK_INLINE std::optional<std::uint64_t> get_device_id(const Path& directory) {
  return std::filesystem::hash_value(directory.root_name());
}

RUNHOOK_INLINE std::error_code remove_file(const Path& path) {
  return win32::get_error_if(win32::delete_file(path.c_str()) == 0);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail::os
