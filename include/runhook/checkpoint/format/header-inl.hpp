#pragma once

#include <cstdint>

#include "runhook/checkpoint/format/header.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/crc32c.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline char* write_checksum_digits(char* output, std::uint32_t crc) {
  for (int shift = 28; shift >= 0; shift -= 4) *output++ = "0123456789abcdef"[crc >> shift & 15];
  return output;
}

inline void append_header_entry(std::string& output, const TensorEntry& entry) {
  append_json_string(output, entry.name);
  output.append(R"(:{"dtype":")").append(entry.dtype).append(R"(","shape":[)");
  for (const std::int64_t size : entry.shape) {
    if (output.back() != '[') output += ',';
    append_integer(output, size);
  }
  append_integer(output += R"(],"data_offsets":[)", static_cast<std::int64_t>(entry.begin));
  append_integer(output += ',', static_cast<std::int64_t>(entry.end));
  output += "]}";
}

RUNHOOK_INLINE std::string compute_header_checksum(std::string_view bytes) {
  const std::uint32_t prefix_crc = compute_crc32c(bytes.substr(0, header_checksum_offset));
  std::string digits(checksum_digit_count, ' ');
  write_checksum_digits(
      digits.data(),
      compute_crc32c(bytes.substr(header_checksum_offset + checksum_digit_count), prefix_crc));
  return digits;
}

RUNHOOK_INLINE std::string encode_header(std::span<const TensorEntry> entries,
                                         const Metadata& metadata) {
  std::string bytes(length_field_size, '\0');
  bytes += format_message(R"({}{:8}{}{}","{}":")", header_checksum_prefix, "", version_prefix,
                          format_version, data_checksums_key);
  bytes.append(entries.size() * checksum_digit_count, ' ') += '"';
  for (const auto& [key, value] : metadata) {
    append_json_string(bytes += ',', key);
    append_json_string(bytes += ':', value);
  }
  bytes += '}';
  for (const TensorEntry& entry : entries) append_header_entry(bytes += ',', entry);
  bytes += '}';
  bytes.append((8 - bytes.size() % 8) % 8, ' ');
  const std::uint64_t length = bytes.size() - length_field_size;
  if (length > max_header_size) {
    throw ConfigError(
        format_message("{} variables need a header of {} bytes, and the limit is {}: combine some "
                       "into larger tensors",
                       entries.size(), length, max_header_size));
  }
  store_unaligned(bytes.data(), length);
  return bytes;
}

RUNHOOK_INLINE void write_checksums(std::string& bytes, std::span<const TensorEntry> entries) {
  constexpr std::string_view key_suffix = R"(":")";
  const std::size_t key_offset = bytes.find(data_checksums_key, length_field_size);
  char* output = &bytes[key_offset + data_checksums_key.size() + key_suffix.size()];
  for (const TensorEntry& entry : entries) output = write_checksum_digits(output, entry.crc32c);
  compute_header_checksum(bytes).copy(&bytes[header_checksum_offset], checksum_digit_count);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
