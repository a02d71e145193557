#pragma once

#include "runhook/summary/format/protobuf.hpp"

namespace runhook::inline RUNHOOK_ABI::detail::protobuf {

inline std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

RUNHOOK_INLINE Message& Message::add_integer(unsigned field, std::uint64_t value) {
  char buffer[1 + max_varint_size]{encode_key(field, WireType::varint)};
  bytes_ += std::string_view(buffer, write_varint(buffer + 1, value));
  return *this;
}

RUNHOOK_INLINE Message& Message::add_double(unsigned field, double value) {
  (bytes_ += encode_key(field, WireType::fixed64)) += view_bytes(value);
  return *this;
}

RUNHOOK_INLINE Message& Message::add_bytes(unsigned field, std::string_view value) {
  char buffer[1 + max_varint_size];
  (bytes_ += std::string_view(buffer, write_field_header(buffer, field, value.size()))) += value;
  return *this;
}

RUNHOOK_INLINE Field find_field(std::string_view message, unsigned field) {
  while (!message.empty()) {
    const std::uint64_t key = take_varint(message);
    const auto type = static_cast<WireType>(key & 7);
    const std::uint64_t integer =
        type == WireType::varint || type == WireType::bytes ? take_varint(message) : 0;
    const std::uint64_t size = type == WireType::bytes     ? integer
                               : type == WireType::fixed64 ? 8
                               : type == WireType::fixed32 ? 4
                                                           : 0;
    if (size > message.size()) break;
    if (key >> 3 == field) return {integer, message.substr(0, size)};
    message.remove_prefix(size);
  }
  return {};
}

}  // namespace runhook::inline RUNHOOK_ABI::detail::protobuf
