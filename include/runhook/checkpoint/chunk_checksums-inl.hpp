#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runhook/checkpoint/chunk_checksums.hpp"
#include "runhook/core/crc32c.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE ChunkChecksums::ChunkChecksums(std::uint64_t tensor_size)
    : tensor_size_(tensor_size),
      chunk_size_(std::clamp<std::uint64_t>(std::bit_floor(tensor_size / 256), 4 << 10, 128 << 10)),
      crcs_((tensor_size + chunk_size_ - 1) / chunk_size_) {}

RUNHOOK_INLINE std::optional<ChunkChecksums> ChunkChecksums::parse_checksums(
    std::string_view text, std::uint64_t tensor_size) {
  const std::int64_t chunk_size = parse_integer(take_field(text, ' ')).value_or(0);
  if (chunk_size <= 0 || chunk_size > 16 << 20) return std::nullopt;
  ChunkChecksums result(0);
  result.tensor_size_ = tensor_size;
  result.chunk_size_ = static_cast<std::uint64_t>(chunk_size);
  if (text.size() != 8 * ((tensor_size + result.chunk_size_ - 1) / result.chunk_size_))
    return std::nullopt;
  for (; !text.empty(); text.remove_prefix(8))
    result.crcs_.push_back(
        static_cast<std::uint32_t>(parse_hexadecimal(text.substr(0, 8)).value_or(0)));
  return result;
}

RUNHOOK_INLINE std::string ChunkChecksums::format_checksums() const {
  std::string text = format_message("{} ", chunk_size_);
  for (const std::uint32_t crc : crcs_) text += format_message("{:08x}", crc);
  return text;
}

/// A chunk's CRC is the sum of those of its parts, each shifted by the bytes that follow it.
RUNHOOK_INLINE void ChunkChecksums::add_bytes(std::uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const std::uint64_t index = offset / chunk_size_;
    const std::uint64_t end = std::min((index + 1) * chunk_size_, tensor_size_);
    const std::string_view part = bytes.substr(0, end - offset);
    offset += part.size();
    bytes.remove_prefix(part.size());
    __atomic_fetch_xor(&crcs_[index], combine_crc32c(compute_crc32c(part), 0, end - offset),
                       __ATOMIC_RELAXED);
  }
}

RUNHOOK_INLINE bool ChunkChecksums::matches_bytes(std::uint64_t offset,
                                                  std::string_view bytes) const {
  for (std::size_t position = 0; position < bytes.size(); position += chunk_size_) {
    if (compute_crc32c(bytes.substr(position, chunk_size_)) !=
        crcs_[(offset + position) / chunk_size_])
      return false;
  }
  return true;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
