#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "runhook/checkpoint/tensor_entry.hpp"

// The header of a checkpoint, which docs/format.md describes. In these functions, `bytes` is the
// file from its start to the start of the data: the length and the JSON.

namespace runhook::inline RUNHOOK_ABI::detail {

inline constexpr std::size_t length_field_size = 8;
inline constexpr std::size_t max_header_size = 100'000'000;
inline constexpr std::size_t checksum_digit_count = 8;
inline constexpr std::string_view format_version = "2";

// In every version, the JSON begins with the first of these, the checksum, the second, and the
// version.
inline constexpr std::string_view header_checksum_prefix =
    R"({"__metadata__":{"runhook.header_crc32c":")";
inline constexpr std::string_view version_prefix = R"(","runhook.format":")";
inline constexpr std::size_t header_checksum_offset =
    length_field_size + header_checksum_prefix.size();

/// The checksum of `bytes` without the digits that hold it, as those digits.
std::string compute_header_checksum(std::string_view bytes);

/// Leaves the checksums blank. Throws `ConfigError` if the header exceeds `max_header_size`.
std::string encode_header(std::span<const TensorEntry> entries, const Metadata& metadata);
/// Fills in the checksums of a result of `encode_header`.
void write_checksums(std::string& bytes, std::span<const TensorEntry> entries);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/format/header-inl.hpp"
#endif
