#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "runhook/core/bytes.hpp"
#include "runhook/io/storage_file.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Serves many small reads at increasing offsets from few large ones.
class ReadAheadBuffer {
 public:
  static constexpr std::size_t window_size = 256 << 10;

  /// The result stays valid until the next call. The range must lie within `file_size`.
  std::string_view read_bytes(StorageFile& file, std::uint64_t file_size, std::uint64_t offset,
                              std::size_t size) {
    if (offset < window_offset_ || offset + size > window_offset_ + window_.size()) {
      window_ = {};
      const auto available = std::min<std::uint64_t>(ahead_size_, file_size - offset);
      ahead_size_ = std::min(2 * ahead_size_, window_size);
      const std::span<char> bytes = buffer_.reserve_bytes(std::max<std::size_t>(size, available));
      file.read_bytes(offset, bytes);
      window_ = std::string_view(bytes);
      window_offset_ = offset;
    }
    return window_.substr(offset - window_offset_, size);
  }

  void discard_window() { window_ = {}; }

 private:
  ScratchBuffer buffer_;
  std::string_view window_;
  std::uint64_t window_offset_ = 0;
  std::size_t ahead_size_ = 4 << 10;  // It grows, so that a few small reads cost little.
};

/// The buffers of one thread that reads or writes tensors.
struct TransferBuffers {
  ScratchBuffer scratch;
  ReadAheadBuffer read_ahead;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
