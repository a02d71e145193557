#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "runhook/core/bytes.hpp"
#include "runhook/core/cpu.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A reflected 32-bit CRC by table lookup, eight bytes at a time.
template <std::uint32_t Polynomial>
class TableCrc {
 public:
  /// The CRC of a message whose CRC is `crc`, followed by `bytes`.
  [[gnu::noinline]] static std::uint32_t extend_crc(std::uint32_t crc, std::string_view bytes) {
    static const TableCrc instance;
    const auto& table = instance.table_;
    crc = ~crc;
    for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
      const std::uint64_t word = load_unaligned<std::uint64_t>(bytes.data()) ^ crc;
      crc = 0;
#pragma GCC unroll 8
      for (std::size_t i = 0; i < 8; ++i) crc ^= table[7 - i][word >> (8 * i) & 0xFF];
    }
    for (const char byte : bytes)
      crc = table[0][(crc ^ static_cast<unsigned char>(byte)) & 0xFF] ^ crc >> 8;
    return ~crc;
  }

 private:
  TableCrc() {
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      std::uint32_t crc = byte;
      for (auto& row : table_) {
        for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? Polynomial : 0);
        row[byte] = crc;
      }
    }
  }

  std::array<std::array<std::uint32_t, 256>, 8> table_{};
};

inline constexpr std::uint32_t crc32c_polynomial = 0x82F63B78;
using PortableCrc32c = TableCrc<crc32c_polynomial>;

/// Multiplies `value` by x^`bit_count`, modulo the generator. The highest bit is x^0.
constexpr std::uint32_t shift_crc32c(std::uint32_t value, std::uint64_t bit_count) {
  const auto multiply = [](std::uint32_t a, std::uint32_t b) {
    std::uint32_t product = 0;
    for (; a != 0; a <<= 1, b = b >> 1 ^ ((b & 1) != 0 ? crc32c_polynomial : 0))
      product ^= a >> 31 != 0 ? b : 0;
    return product;
  };
  for (std::uint32_t power = 1U << 30; bit_count > 0;
       bit_count >>= 1, power = multiply(power, power)) {
    if ((bit_count & 1) != 0) value = multiply(power, value);
  }
  return value;
}

#if defined(__x86_64__) || defined(__aarch64__)

/// CRC-32C by the CPU's instruction. It uses assembly because the intrinsic cannot be inlined into
/// code that is compiled without the instruction set.
class HardwareCrc32c {
 public:
  [[gnu::always_inline]] static std::uint32_t extend_crc(std::uint32_t crc,
                                                         std::string_view bytes) {
    std::uint64_t state = ~crc;
    if (bytes.size() >= stream_count * short_stride) {
      std::string_view remainder = bytes;  // A copy, so that short inputs stay in registers.
      state = add_blocks(state, remainder);
      bytes = remainder;
    }
    for (; bytes.size() >= 8; bytes.remove_prefix(8))
      state = add_word(state, load_unaligned<std::uint64_t>(bytes.data()));
    if (bytes.size() >= 4) {
      state = add_word(state, load_unaligned<std::uint32_t>(bytes.data()));
      bytes.remove_prefix(4);
    }
    for (const char byte : bytes) state = add_word(state, static_cast<std::uint8_t>(byte));
    return ~static_cast<std::uint32_t>(state);
  }

 private:
  // The instruction has a latency of three cycles and a throughput of one or more per cycle, so
  // independent streams are interleaved and then combined.
  static constexpr std::size_t stream_count = 6;
  static constexpr std::size_t long_stride = 5440;
  static constexpr std::size_t short_stride = 168;

#if defined(__x86_64__)
  static std::uint64_t add_word(std::uint64_t state, std::uint64_t word) {
    asm volatile("crc32{q %1, %0| %0, %1}" : "+r"(state) : "r"(word));
    return state;
  }
  static std::uint64_t add_word(std::uint64_t state, std::uint32_t word) {
    asm volatile("crc32{l %1, %k0| %k0, %1}" : "+r"(state) : "r"(word));
    return state;
  }
  static std::uint64_t add_word(std::uint64_t state, std::uint8_t byte) {
    asm volatile("crc32{b %1, %k0| %k0, %1}" : "+r"(state) : "r"(byte));
    return state;
  }
#else
  static std::uint64_t add_word(std::uint64_t state, std::uint64_t word) {
    asm volatile(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
    return state;
  }
  static std::uint64_t add_word(std::uint64_t state, std::uint32_t word) {
    asm volatile(".arch_extension crc\ncrc32cw %w0, %w0, %w1" : "+r"(state) : "r"(word));
    return state;
  }
  static std::uint64_t add_word(std::uint64_t state, std::uint8_t byte) {
    asm volatile(".arch_extension crc\ncrc32cb %w0, %w0, %w1" : "+r"(state) : "r"(byte));
    return state;
  }
#endif

  /// The effect of `zero_count` zero bytes on the state. It is linear, so it has a table per byte.
  class ZeroExtension {
   public:
    explicit ZeroExtension(std::size_t zero_count) {
      for (std::size_t bit = 0; bit < 32; ++bit) {
        std::uint64_t state = std::uint64_t{1} << bit;
        for (std::size_t i = 0; i < zero_count; i += 8) state = add_word(state, std::uint64_t{0});
        auto& row = table_[bit / 8];
        const std::size_t filled_count = std::size_t{1} << bit % 8;
        for (std::size_t i = 0; i < filled_count; ++i)
          row[filled_count + i] = row[i] ^ static_cast<std::uint32_t>(state);
      }
    }

    std::uint64_t operator()(std::uint64_t state) const {
      return table_[0][state & 0xFF] ^ table_[1][state >> 8 & 0xFF] ^
             table_[2][state >> 16 & 0xFF] ^ table_[3][state >> 24];
    }

   private:
    std::array<std::array<std::uint32_t, 256>, 4> table_{};
  };

  template <std::size_t Stride>
  static std::uint64_t add_interleaved(std::uint64_t state, std::string_view& bytes) {
    static const ZeroExtension extend_with_zeros(Stride);
    for (; bytes.size() >= stream_count * Stride; bytes.remove_prefix(stream_count * Stride)) {
      std::array<std::uint64_t, stream_count> states{state};
      for (const char* cursor = bytes.data(); cursor < bytes.data() + Stride; cursor += 8) {
#pragma GCC unroll 8
        for (std::size_t i = 0; i < stream_count; ++i)
          states[i] = add_word(states[i], load_unaligned<std::uint64_t>(cursor + i * Stride));
      }
      state = states[0];
#pragma GCC unroll 8
      for (std::size_t i = 1; i < stream_count; ++i) state = extend_with_zeros(state) ^ states[i];
    }
    return state;
  }

#if defined(__x86_64__) && !defined(_WIN32)
  /// Carry-less multiplication has its own execution unit, so it folds the first part of each block
  /// into 64 bytes with the same CRC, while the streams take the rest.
  [[gnu::target("avx2")]] static std::uint64_t add_folded(std::uint64_t state,
                                                          std::string_view& bytes) {
    using Lanes = SimdVector<std::uint64_t, 32>;
    constexpr std::size_t stride = 2336, folded_size = 64 + 8 * stride;
    constexpr std::size_t block_size = folded_size + stream_count * stride;
    constexpr std::uint64_t low = shift_crc32c(1U << 31, 512 + 31),
                            high = shift_crc32c(1U << 31, 512 - 33);
    constexpr Lanes factors{low, high, low, high};
    static const ZeroExtension extend_with_zeros(stride);
    for (; bytes.size() >= block_size; bytes.remove_prefix(block_size)) {
      Lanes sums[2];
      std::memcpy(sums, bytes.data(), sizeof(sums));
      sums[0] ^= Lanes{state};
      std::array<std::uint64_t, stream_count> states{};
      for (std::size_t offset = 0; offset < stride; offset += 8) {
#pragma GCC unroll 2
        for (std::size_t i = 0; i < 2; ++i) {
          Lanes next, low_product, high_product;
          std::memcpy(&next, bytes.data() + 64 + 8 * offset + 32 * i, sizeof(next));
          asm("vpclmulqdq{ $0, %2, %1, %0| %0, %1, %2, 0}"
              : "=x"(low_product)
              : "x"(sums[i]), "x"(factors));
          asm("vpclmulqdq{ $17, %2, %1, %0| %0, %1, %2, 17}"
              : "=x"(high_product)
              : "x"(sums[i]), "x"(factors));
          sums[i] = next ^ low_product ^ high_product;
        }
#pragma GCC unroll 6
        for (std::size_t i = 0; i < stream_count; ++i)
          states[i] = add_word(states[i], load_unaligned<std::uint64_t>(bytes.data() + folded_size +
                                                                        i * stride + offset));
      }
      state = 0;
      for (std::size_t i = 0; i < 8; ++i)
        state = add_word(state, std::uint64_t{sums[i / 4][i % 4]});
      for (const std::uint64_t stream_state : states)
        state = extend_with_zeros(state) ^ stream_state;
    }
    return state;
  }
#endif

  [[gnu::noinline]] static std::uint64_t add_blocks(std::uint64_t state, std::string_view& bytes) {
#if defined(__x86_64__) && !defined(_WIN32)
    static const bool can_fold =
        __builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq");
    if (can_fold) state = add_folded(state, bytes);
#endif
    return add_interleaved<short_stride>(add_interleaved<long_stride>(state, bytes), bytes);
  }
};

#else
using HardwareCrc32c = PortableCrc32c;
#endif

/// The CRC-32C of `bytes`, which follow others whose CRC-32C is `previous_crc`.
inline std::uint32_t compute_crc32c(std::string_view bytes, std::uint32_t previous_crc = 0) {
  return has_crc_instructions() ? HardwareCrc32c::extend_crc(previous_crc, bytes)
                                : PortableCrc32c::extend_crc(previous_crc, bytes);
}

/// The CRC-32C of two messages in sequence, from that of each and the size of the second.
inline std::uint32_t combine_crc32c(std::uint32_t first_crc, std::uint32_t second_crc,
                                    std::uint64_t second_size) {
  return shift_crc32c(first_crc, 8 * second_size) ^ second_crc;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
