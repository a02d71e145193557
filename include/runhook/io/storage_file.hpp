#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include "runhook/core/function_ref.hpp"
#include "runhook/io/file_system.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// An open file, from `StorageClient::open_file`. Each operation either completes or throws an
/// `IoError` with the path; short and interrupted transfers are continued.
class StorageFile {
 public:
  /// Takes ownership of `handle`. `path` is only for error messages.
  StorageFile(std::filesystem::path path, std::unique_ptr<FileHandle> handle);
  ///@{
  /// Transfers the open file.
  StorageFile(StorageFile&&) noexcept;
  StorageFile& operator=(StorageFile&&) noexcept;
  ///@}
  /// Closes the file and ignores errors. Call `close_file` after writing.
  ~StorageFile();

  /// As it was opened.
  const std::filesystem::path& get_path() const { return path_; }
  /// Valid until `close_file`.
  FileHandle& get_handle() { return *handle_; }
  /// The current size in bytes.
  std::uint64_t get_size();

  /// Fills `buffer`. The file must be long enough.
  void read_bytes(std::uint64_t offset, std::span<char> buffer);
  /// Like `read_bytes`, into a new string of `size` bytes.
  std::string read_string(std::uint64_t offset, std::size_t size);
  /// Writes all of `bytes`. They are not durable until `sync_data`.
  void write_bytes(std::uint64_t offset, std::string_view bytes);
  /// Copies `source` from `source_offset` to its end into this file at `offset`.
  void copy_from(StorageFile& source, std::uint64_t source_offset, std::uint64_t offset);
  /// Sets the size in bytes. It is not durable until `sync_data`.
  void truncate_to(std::uint64_t size);

  /// Makes the written data durable. After a failure, discard the file: the system may drop the
  /// data and then report success.
  void sync_data();
  /// Call it at most once, since the descriptor is released whatever the result.
  void close_file();

 private:
  void run_operation(std::string_view action, FunctionRef<std::error_code()> operation) const;

  std::filesystem::path path_;
  std::unique_ptr<FileHandle> handle_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/io/storage_file-inl.hpp"
#endif
