#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

static_assert(std::endian::native == std::endian::little,
              "runhook writes little-endian files directly from memory");

/// Reads a `T` from memory of any alignment.
template <class T>
[[gnu::always_inline]] inline T load_unaligned(const char* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

/// Writes `value` to memory of any alignment, and returns the address after it.
template <class T>
[[gnu::always_inline]] inline char* store_unaligned(char* destination, const T& value) {
  std::memcpy(destination, &value, sizeof value);
  return destination + sizeof value;
}

/// An inline `memcmp` for names, which are so short that the call would dominate.
[[gnu::always_inline]] inline bool are_bytes_equal(const char* a, const char* b, std::size_t size) {
  using Half = std::uint32_t;
  using Word = std::uint64_t;
  if (size < 4)
    return size == 0 || (a[0] == b[0] && a[size / 2] == b[size / 2] && a[size - 1] == b[size - 1]);
  if (size < 8)
    return load_unaligned<Half>(a) == load_unaligned<Half>(b) &&
           load_unaligned<Half>(a + size - 4) == load_unaligned<Half>(b + size - 4);
  for (std::size_t i = 0; i < size - 8; i += 8) {
    if (load_unaligned<Word>(a + i) != load_unaligned<Word>(b + i)) return false;
  }
  return load_unaligned<Word>(a + size - 8) == load_unaligned<Word>(b + size - 8);
}

/// The object representation of `value`.
template <class T>
std::string_view view_bytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Uninitialized working memory that is reallocated only to grow.
class ScratchBuffer {
 public:
  /// Growing discards the contents.
  std::span<char> reserve_bytes(std::size_t size) {
    if (size > capacity_) {
      capacity_ = 0;
      bytes_.reset();  // First, so that the old and the new buffer never coexist.
      bytes_.reset(new char[size]);
      capacity_ = size;
    }
    return {bytes_.get(), size};
  }

 private:
  std::unique_ptr<char[]> bytes_;
  std::size_t capacity_ = 0;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
