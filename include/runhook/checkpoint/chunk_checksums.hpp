#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A checksum for each chunk of a shard, so that a part of it can be verified alone.
class ChunkChecksums {
 public:
  /// All zero.
  explicit ChunkChecksums(std::uint64_t tensor_size);

  /// Returns nothing unless `text` is from `format_checksums`, for a tensor of this size.
  static std::optional<ChunkChecksums> parse_checksums(std::string_view text,
                                                       std::uint64_t tensor_size);
  /// Its length depends only on the tensor's size.
  std::string format_checksums() const;

  std::uint64_t get_chunk_size() const { return chunk_size_; }

  /// Each byte of the tensor must be added once, in any order and from any thread.
  void add_bytes(std::uint64_t offset, std::string_view bytes);
  /// `bytes` are whole chunks.
  bool matches_bytes(std::uint64_t offset, std::string_view bytes) const;

 private:
  std::uint64_t tensor_size_;
  std::uint64_t chunk_size_;
  std::vector<std::uint32_t> crcs_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/chunk_checksums-inl.hpp"
#endif
