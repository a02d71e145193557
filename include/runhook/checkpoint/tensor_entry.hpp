#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The `__metadata__` of a safetensors file.
using Metadata = std::map<std::string, std::string, std::less<>>;

/// One tensor in a file's header.
struct TensorEntry {
  std::string name{};   ///< Unique within the file.
  std::string dtype{};  ///< As the file spells it. It may be one that runhook does not support.
  std::vector<std::int64_t> shape{};  ///< The data is in row-major order.
  std::uint64_t begin = 0;            ///< In bytes from the start of the data.
  std::uint64_t end = 0;              ///< One past the last byte, counted as `begin` is.
  std::uint32_t crc32c = 0;           ///< 0 in a file without checksums.
};

}  // namespace runhook::inline RUNHOOK_ABI
