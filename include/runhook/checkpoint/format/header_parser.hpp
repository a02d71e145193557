#pragma once

#include <expected>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/tensor_entry.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

struct ParsedHeader {
  std::vector<TensorEntry> entries;
  Metadata metadata;
};

/// Parses the JSON of a safetensors header. The error says what is wrong with it.
std::expected<ParsedHeader, std::string> parse_header(std::string_view json);

/// The "weight_map" of a sharded model's index: the file of each tensor.
std::expected<Metadata, std::string> parse_shard_index(std::string_view json);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/format/header_parser-inl.hpp"
#endif
