#pragma once

#include <cstdint>
#include <filesystem>
#include <runhook/checkpoint/listing.hpp>
#include <string>

#include "support/steps.hpp"

inline Steps list_checkpoint_steps(const std::filesystem::path& directory,
                                   const runhook::Storage& storage = {}) {
  Steps steps;
  for (const runhook::Checkpoint& checkpoint : runhook::list_checkpoints(directory, storage))
    steps.push_back(checkpoint.step);
  return steps;
}

/// Returns the first 8 bytes of a safetensors file: `header_size` in little-endian order.
inline std::string encode_header_size(std::uint64_t header_size) {
  std::string bytes;
  for (int shift = 0; shift < 64; shift += 8) bytes += static_cast<char>(header_size >> shift);
  return bytes;
}

/// Returns `json` preceded by its size, as at the start of a safetensors file.
inline std::string encode_header(const std::string& json) {
  return encode_header_size(json.size()) + json;
}
