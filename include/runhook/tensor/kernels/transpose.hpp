#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "runhook/core/bytes.hpp"
#include "runhook/core/cpu.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Copies a matrix into its transpose. A pitch is the distance between rows in bytes, and `Word` is
/// an unsigned integer of the elements' size.
template <class Word>
class Transposer {
 public:
  static void transpose_matrix(const char* source, std::int64_t source_pitch, char* destination,
                               std::int64_t destination_pitch, std::int64_t row_count,
                               std::int64_t column_count) {
    // Tiles are one cache line square, so each line is used completely once it is loaded. The inner
    // loop follows the shorter side, which keeps the fewest pages in use.
    const bool is_tall = row_count >= column_count;
    const std::int64_t long_size = std::max(row_count, column_count);
    const std::int64_t short_size = std::min(row_count, column_count);
    const char* short_rows = is_tall ? source : destination;
    const char* long_rows = is_tall ? destination : source;
    const std::int64_t short_pitch = is_tall ? source_pitch : destination_pitch;
    const std::int64_t long_pitch = is_tall ? destination_pitch : source_pitch;
    for (std::int64_t outer = 0; outer < long_size; outer += tile_size) {
      const std::int64_t ahead = outer + prefetch_distance;
      for (std::int64_t inner = 0, prefetched = 0; inner < short_size; inner += tile_size) {
        // No hardware prefetcher follows a stride that crosses a page at each step. Memory is
        // fastest for adjacent lines, so each tile prefetches its share of complete short rows.
        if (ahead + tile_size <= long_size) {
          for (;
               prefetched < tile_size && prefetched * short_size < (inner + tile_size) * tile_size;
               ++prefetched)
            prefetch_bytes(short_rows + (ahead + prefetched) * short_pitch, short_size * word_size);
          for (std::int64_t i = inner; i < std::min(inner + tile_size, short_size); ++i)
            __builtin_prefetch(long_rows + i * long_pitch + ahead * word_size, 0, 2);
        }
        const std::int64_t row = is_tall ? outer : inner;
        const std::int64_t column = is_tall ? inner : outer;
        const char* source_tile = source + row * source_pitch + column * word_size;
        char* destination_tile = destination + column * destination_pitch + row * word_size;
        const std::int64_t height = std::min(tile_size, row_count - row);
        const std::int64_t width = std::min(tile_size, column_count - column);
        if (height == tile_size && width == tile_size) {
          transpose_full_tile(source_tile, source_pitch, destination_tile, destination_pitch);
        } else {
          transpose_tile(source_tile, source_pitch, destination_tile, destination_pitch, height,
                         width);
        }
      }
    }
  }

 private:
  using Row = SimdVector<Word, 16>;
  static constexpr std::int64_t word_size = sizeof(Word);
  static constexpr std::size_t lane_count = 16 / sizeof(Word);
  static constexpr std::int64_t block_size = lane_count;
  static constexpr std::int64_t tile_size = 64 / word_size;
  static constexpr std::int64_t prefetch_distance = 32;

  template <std::size_t First, std::size_t... Lane>
  static Row interleave_lanes(Row a, Row b, std::index_sequence<Lane...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (First + Lane / 2 + Lane % 2 * lane_count)...);
  }

  /// Interleaving the upper half of the rows with the lower, log2(lane_count) times, transposes.
  [[gnu::always_inline]] static void transpose_block(const char* source, std::int64_t source_pitch,
                                                     char* destination,
                                                     std::int64_t destination_pitch) {
    constexpr std::size_t half = lane_count / 2;
    constexpr auto lanes = std::make_index_sequence<lane_count>();
    Row rows[lane_count];
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < block_size; ++i)
      rows[i] = load_unaligned<Row>(source + i * source_pitch);
#pragma GCC unroll 4
    for (std::size_t round = 1; round < lane_count; round *= 2) {
      Row interleaved[lane_count];
#pragma GCC unroll 8
      for (std::size_t i = 0; i < half; ++i) {
        interleaved[2 * i] = interleave_lanes<0>(rows[i], rows[i + half], lanes);
        interleaved[2 * i + 1] = interleave_lanes<half>(rows[i], rows[i + half], lanes);
      }
#pragma GCC unroll 16
      for (std::size_t i = 0; i < lane_count; ++i) rows[i] = interleaved[i];
    }
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < block_size; ++i)
      store_unaligned(destination + i * destination_pitch, rows[i]);
  }

  static void transpose_tile(const char* source, std::int64_t source_pitch, char* destination,
                             std::int64_t destination_pitch, std::int64_t height,
                             std::int64_t width) {
    const std::int64_t block_height = height / block_size * block_size;
    const std::int64_t block_width = width / block_size * block_size;
    for (std::int64_t column = 0; column < block_width; column += block_size) {
      for (std::int64_t row = 0; row < block_height; row += block_size) {
        transpose_block(source + row * source_pitch + column * word_size, source_pitch,
                        destination + column * destination_pitch + row * word_size,
                        destination_pitch);
      }
    }
    for (std::int64_t column = height == block_height ? block_width : 0; column < width; ++column) {
      for (std::int64_t row = column < block_width ? block_height : 0; row < height; ++row) {
        store_unaligned(destination + column * destination_pitch + row * word_size,
                        load_unaligned<Word>(source + row * source_pitch + column * word_size));
      }
    }
  }

  /// Lines that are a large power of two apart evict each other, so each is accessed only once.
  static void transpose_full_tile(const char* source, std::int64_t source_pitch, char* destination,
                                  std::int64_t destination_pitch) {
    alignas(64) std::array<char, tile_size * 64> input, output;
    for (std::int64_t i = 0; i < tile_size; ++i)
      std::memcpy(input.data() + i * 64, source + i * source_pitch, 64);
    transpose_tile(input.data(), 64, output.data(), 64, tile_size, tile_size);
    for (std::int64_t i = 0; i < tile_size; ++i)
      std::memcpy(destination + i * destination_pitch, output.data() + i * 64, 64);
  }
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
