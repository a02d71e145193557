#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "runhook/core/bytes.hpp"

// The part of the protobuf wire format that event files need. Field numbers are below 16.

namespace runhook::inline RUNHOOK_ABI::detail::protobuf {

enum class WireType : unsigned { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

inline constexpr std::size_t max_varint_size = 10;

constexpr char encode_key(unsigned field, WireType type) {
  return static_cast<char>(field << 3 | std::to_underlying(type));
}

/// The encoded size of a field that holds `size` bytes.
constexpr std::size_t get_field_size(std::size_t size) {
  return 1 + (static_cast<std::size_t>(std::bit_width(size | 1)) + 6) / 7 + size;
}

// Each `write_` function returns the end of its output.

inline char* write_varint(char* output, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) *output++ = static_cast<char>(value | 0x80);
  return store_unaligned(output, static_cast<char>(value));
}

/// Starts a field that holds `size` bytes.
inline char* write_field_header(char* output, unsigned field, std::size_t size) {
  return write_varint(store_unaligned(output, encode_key(field, WireType::bytes)), size);
}

inline char* write_bytes(char* output, std::string_view bytes) {
  return std::copy(bytes.begin(), bytes.end(), output);
}

class Message {
 public:
  Message& add_integer(unsigned field, std::uint64_t value);
  Message& add_double(unsigned field, double value);
  /// A string, a nested message or a packed list.
  Message& add_bytes(unsigned field, std::string_view value);

  operator std::string_view() const { return bytes_; }

 private:
  std::string bytes_;
};

struct Field {
  std::uint64_t integer = 0;
  std::string_view bytes{};
};

/// The first field with this number. It is 0 and empty if it is absent or follows malformed input.
Field find_field(std::string_view message, unsigned field);

}  // namespace runhook::inline RUNHOOK_ABI::detail::protobuf

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/summary/format/protobuf-inl.hpp"
#endif
