#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>
#include <vector>

#include "runhook/io/system_file_system.hpp"
#include "runhook/os/file.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

class SystemFileHandle final : public FileHandle {
 public:
  explicit SystemFileHandle(os::FileDescriptor file) : file_(file) {}
  SystemFileHandle(const SystemFileHandle&) = delete;
  SystemFileHandle& operator=(const SystemFileHandle&) = delete;
  ~SystemFileHandle() override {
    if (is_open_) (void)close();
  }

  std::error_code read(std::uint64_t offset, std::span<char> buffer, std::size_t& count) override {
    return os::read_file(file_, offset, buffer, count);
  }
  std::error_code write(std::uint64_t offset, std::string_view bytes, std::size_t& count) override {
    return os::write_file(file_, offset, bytes, count);
  }
  std::error_code size(std::uint64_t& byte_count) override {
    return os::get_file_size(file_, byte_count);
  }
  std::error_code truncate(std::uint64_t byte_count) override {
    return os::truncate_file(file_, byte_count);
  }
  std::error_code sync() override { return os::sync_file(file_); }
  void reserve(std::uint64_t byte_count) override { os::preallocate_file(file_, byte_count); }
  void start_write_back(std::uint64_t offset, std::uint64_t byte_count) override {
    os::start_write_back(file_, offset, byte_count);
  }

  std::error_code try_lock() override {
    const std::error_code error = os::try_lock_file(file_);
    is_locked_ = !error;
    return error;
  }

  std::error_code close() override {
    // Explicitly, since a child that is just being forked still shares the descriptor.
    if (is_locked_) os::unlock_file(file_);
    is_open_ = false;
    return os::close_file(file_);
  }

 private:
  os::FileDescriptor file_;
  bool is_open_ = true;
  bool is_locked_ = false;
};

class SystemFileSystem final : public FileSystem {
 public:
  std::error_code open(const Path& path, OpenMode mode,
                       std::unique_ptr<FileHandle>& handle) override {
    const auto file = os::open_file(path, mode);
    if (!file) return file.error();
    handle = std::make_unique<SystemFileHandle>(*file);
    return {};
  }

  std::error_code list(const Path& directory, std::vector<DirectoryEntry>& entries) override {
    return os::list_directory(directory, entries);
  }
  std::error_code create_directory(const Path& directory) override {
    return os::create_directory(directory);
  }
  std::error_code sync_directory(const Path& directory) override {
    return os::sync_directory(directory);
  }
  std::error_code rename(const Path& source, const Path& destination) override {
    return os::rename_file(source, destination);
  }
  std::error_code remove(const Path& path) override { return os::remove_file(path); }

  Path get_absolute_path(const Path& path) override {
    std::error_code error;
    Path absolute_path = std::filesystem::absolute(path, error);
    return error ? path : absolute_path;
  }
  std::optional<std::uint64_t> get_available_space(const Path& directory) override {
    std::error_code error;
    const std::filesystem::space_info space = std::filesystem::space(directory, error);
    // Some FUSE mounts report no capacity at all.
    return error || space.capacity == 0 ? std::nullopt
                                        : std::optional<std::uint64_t>(space.available);
  }
  std::optional<std::uint64_t> get_device_id(const Path& directory) override {
    return os::get_device_id(directory);
  }
};

}  // namespace detail

RUNHOOK_INLINE FileSystem& system_file_system() {
  static detail::SystemFileSystem file_system;
  return file_system;
}

}  // namespace runhook::inline RUNHOOK_ABI
