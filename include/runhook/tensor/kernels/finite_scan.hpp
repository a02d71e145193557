#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "runhook/core/bytes.hpp"
#include "runhook/core/cpu.hpp"
#include "runhook/core/floating_point.hpp"
#include "runhook/tensor/dtype.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Looks for an all-ones exponent with integer operations, which -ffast-math does not change.
/// Adding 1 to such an exponent carries into the sign bit, so one kernel serves every type.
struct FiniteScan {
  /// The exponent bits of each element in a 64-bit word.
  static constexpr std::uint64_t get_exponent_mask(DType dtype) {
    switch (dtype) {
      case DType::f16: return 0x7C00'7C00'7C00'7C00;
      case DType::bf16: return 0x7F80'7F80'7F80'7F80;
      case DType::f32: return 0x7F80'0000'7F80'0000;
      default: return double_exponent_mask;
    }
  }

  /// Returns whether every element is finite.
  template <std::size_t ByteCount>
  [[gnu::always_inline]] static bool run(std::string_view bytes, std::uint64_t exponent_mask) {
    using Words = SimdVector<std::uint64_t, ByteCount>;
    // Several streams keep more memory reads in flight than one does.
    constexpr std::size_t stream_count = 4;

    const std::uint64_t ones = exponent_mask & ~(exponent_mask << 1);
    Words carries[stream_count]{};
    const std::size_t stream_size = bytes.size() / (stream_count * ByteCount) * ByteCount;
    for (const char* cursor = bytes.data(); cursor != bytes.data() + stream_size;
         cursor += ByteCount) {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < stream_count; ++i) {
        Words words;
        std::memcpy(&words, cursor + i * stream_size, ByteCount);
        carries[i] |= (words & exponent_mask) + ones;
      }
    }
    bytes.remove_prefix(stream_count * stream_size);
    const Words merged = carries[0] | carries[1] | carries[2] | carries[3];
    std::uint64_t carry = 0;
    for (std::size_t lane = 0; lane < ByteCount / 8; ++lane) carry |= merged[lane];
    for (; bytes.size() >= 8; bytes.remove_prefix(8))
      carry |= (load_unaligned<std::uint64_t>(bytes.data()) & exponent_mask) + ones;
    std::uint64_t tail = 0;
    for (std::size_t i = 0; i < bytes.size(); i += 2)
      tail |= std::uint64_t{load_unaligned<std::uint16_t>(bytes.data() + i)} << (8 * i);
    carry |= (tail & exponent_mask) + ones;
    return (carry & (exponent_mask + ones)) == 0;
  }
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
