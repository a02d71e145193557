#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "runhook/io/storage_file.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Writes a file sequentially. It coalesces small writes, and starts write-back while later data is
/// being prepared, which leaves little for the final sync.
class BufferedFileWriter {
 public:
  BufferedFileWriter(StorageFile& file, std::uint64_t offset)
      : file_(&file), offset_(offset), write_back_offset_(offset) {}

  void append_bytes(std::string_view bytes) {
    if (bytes.size() >= buffer_size / 4) {
      flush_buffer();
      return write_through(bytes);
    }
    buffer_ += bytes;
    if (buffer_.size() >= buffer_size) flush_buffer();
  }

  /// Leaves a gap for another writer.
  void skip_bytes(std::uint64_t size) {
    flush_buffer();
    offset_ += size;
    write_back_offset_ = offset_;
  }

  /// Flushes, and starts the write-back of the rest.
  void finish_range() {
    flush_buffer();
    if (offset_ - write_back_offset_ >= buffer_size)
      file_->get_handle().start_write_back(write_back_offset_, offset_ - write_back_offset_);
  }

  void flush_buffer() {
    write_through(buffer_);
    buffer_.clear();
  }

 private:
  static constexpr std::size_t buffer_size = 256 << 10;
  static constexpr std::uint64_t write_back_size = 2 << 20;

  void write_through(std::string_view bytes) {
    file_->write_bytes(offset_, bytes);
    offset_ += bytes.size();
    // Only complete blocks: the next write would have to wait for a page that is under write-back.
    const std::uint64_t block_end = offset_ / write_back_size * write_back_size;
    if (block_end <= write_back_offset_) return;
    file_->get_handle().start_write_back(write_back_offset_, block_end - write_back_offset_);
    write_back_offset_ = block_end;
  }

  StorageFile* file_;
  std::uint64_t offset_;
  std::uint64_t write_back_offset_;
  std::string buffer_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
