#pragma once

#include <bit>

#include "runhook/core/crc32c.hpp"
#include "runhook/io/read_ahead_buffer.hpp"
#include "runhook/summary/format/records.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline std::uint32_t compute_masked_crc(std::string_view bytes) {
  return std::rotr(compute_crc32c(bytes), 15) + 0xA282EAD8U;
}

RUNHOOK_INLINE void RecordBuffer::add_record(std::string_view payload) {
  add_record(payload.size(),
             [&](char* output) { return std::copy(payload.begin(), payload.end(), output); });
}

[[gnu::flatten]] RUNHOOK_INLINE std::string_view RecordBuffer::finalize_records() {
  for (char* record = bytes_.data(); record < bytes_.data() + size_;) {
    const auto length = load_unaligned<std::uint64_t>(record);
    char* payload =
        store_unaligned(record + sizeof length, compute_masked_crc({record, sizeof length}));
    record = store_unaligned(payload + length, compute_masked_crc({payload, length}));
  }
  return {bytes_.data(), size_};
}

RUNHOOK_INLINE void for_each_record(StorageFile& file, std::uint64_t offset,
                                    FunctionRef<void(std::string_view)> visit) {
  const auto has_valid_crc = [](std::string_view bytes, std::size_t length) {
    return load_unaligned<std::uint32_t>(&bytes[length]) ==
           compute_masked_crc(bytes.substr(0, length));
  };
  ReadAheadBuffer buffer;
  for (const std::uint64_t size = file.get_size(); offset + record_overhead <= size;) {
    const std::string_view header = buffer.read_bytes(file, size, offset, record_header_size);
    const auto length = load_unaligned<std::uint64_t>(header.data());
    if (!has_valid_crc(header, sizeof length) || length > size - offset - record_overhead) return;
    const std::string_view body =
        buffer.read_bytes(file, size, offset + record_header_size, length + 4);
    if (!has_valid_crc(body, length)) return;
    visit(body.substr(0, length));
    offset += length + record_overhead;
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
