#pragma once

#include <algorithm>
#include <utility>

#include "runhook/core/bytes.hpp"
#include "runhook/io/io_errors.hpp"
#include "runhook/io/storage_file.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE StorageFile::StorageFile(std::filesystem::path path,
                                        std::unique_ptr<FileHandle> handle)
    : path_(std::move(path)), handle_(std::move(handle)) {}
RUNHOOK_INLINE StorageFile::StorageFile(StorageFile&&) noexcept = default;
RUNHOOK_INLINE StorageFile& StorageFile::operator=(StorageFile&&) noexcept = default;
RUNHOOK_INLINE StorageFile::~StorageFile() = default;

RUNHOOK_INLINE std::uint64_t StorageFile::get_size() {
  std::uint64_t size = 0;
  run_operation("read", [&] { return handle_->size(size); });
  return size;
}

RUNHOOK_INLINE void StorageFile::read_bytes(std::uint64_t offset, std::span<char> buffer) {
  for (std::size_t total = 0, count = 0; total < buffer.size(); total += count) {
    run_operation("read",
                  [&] { return handle_->read(offset + total, buffer.subspan(total), count); });
    if (count == 0)
      throw IoError(detail::format_path(path_) + " was truncated while it was being read");
  }
}

RUNHOOK_INLINE std::string StorageFile::read_string(std::uint64_t offset, std::size_t size) {
  std::string text(size, '\0');
  read_bytes(offset, text);
  return text;
}

RUNHOOK_INLINE void StorageFile::write_bytes(std::uint64_t offset, std::string_view bytes) {
  for (std::size_t total = 0, count = 0; total < bytes.size(); total += count) {
    run_operation("write",
                  [&] { return handle_->write(offset + total, bytes.substr(total), count); });
    if (count == 0)
      detail::throw_if_failed(std::make_error_code(std::errc::io_error), "write", path_);
  }
}

RUNHOOK_INLINE void StorageFile::copy_from(StorageFile& source, std::uint64_t source_offset,
                                           std::uint64_t offset) {
  constexpr std::uint64_t chunk_size = 1 << 20;
  detail::ScratchBuffer buffer;
  for (const std::uint64_t end = source.get_size(); source_offset < end;) {
    const std::span<char> chunk = buffer.reserve_bytes(std::min(chunk_size, end - source_offset));
    source.read_bytes(source_offset, chunk);
    write_bytes(offset, std::string_view(chunk));
    if (chunk.size() == chunk_size) handle_->start_write_back(offset, chunk_size);
    source_offset += chunk.size();
    offset += chunk.size();
  }
}

RUNHOOK_INLINE void StorageFile::truncate_to(std::uint64_t size) {
  run_operation("truncate", [&] { return handle_->truncate(size); });
}

RUNHOOK_INLINE void StorageFile::sync_data() {
  run_operation("sync", [&] { return handle_->sync(); });
}

RUNHOOK_INLINE void StorageFile::close_file() {
  detail::throw_if_failed(std::exchange(handle_, nullptr)->close(), "close", path_);
}

RUNHOOK_INLINE void StorageFile::run_operation(std::string_view action,
                                               FunctionRef<std::error_code()> operation) const {
  detail::throw_if_failed(detail::retry_on_interrupt(operation), action, path_);
}

}  // namespace runhook::inline RUNHOOK_ABI
