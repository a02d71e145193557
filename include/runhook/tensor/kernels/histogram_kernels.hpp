#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string_view>
#include <utility>

#include "runhook/core/bytes.hpp"
#include "runhook/core/cpu.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

struct Moments {
  double count = 0;
  double min = std::numeric_limits<double>::max();
  double max = std::numeric_limits<double>::lowest();
  double sum = 0;
  double sum_squares = 0;

  void add_value(double value) {
    count += 1;
    min = std::min(min, value);
    max = std::max(max, value);
    sum += value;
    sum_squares += value * value;
  }
};

/// Adds contiguous values of type `Real` to `moments`.
template <class Real>
struct MomentsKernel {
  template <std::size_t ByteCount>
  [[gnu::always_inline]] static void run(std::string_view bytes, Moments* moments) {
    constexpr std::size_t lane_count = ByteCount / sizeof(double);
    constexpr std::size_t unroll_count = 4;
    constexpr std::size_t stride = unroll_count * lane_count * sizeof(Real);
    using Reals = SimdVector<Real, ByteCount>;
    using Doubles = SimdVector<double, ByteCount>;
    Reals min = Reals{} + std::numeric_limits<Real>::max();
    Reals max = -min;
    Doubles sums[2]{}, squares[2]{};
    const std::size_t vector_size = bytes.size() / stride * stride;
    for (const char* cursor = bytes.data(); cursor != bytes.data() + vector_size;
         cursor += stride) {
      Reals block_min, block_max;
      std::memcpy(&block_min, cursor, ByteCount);
      block_max = block_min;
#pragma GCC unroll 4
      for (std::size_t offset = ByteCount; offset < stride; offset += ByteCount) {
        Reals reals;
        std::memcpy(&reals, cursor + offset, ByteCount);
        block_min = block_min < reals ? block_min : reals;
        block_max = block_max > reals ? block_max : reals;
      }
      min = min < block_min ? min : block_min;
      max = max > block_max ? max : block_max;
      Doubles values[unroll_count];
#pragma GCC unroll 4
      for (std::size_t i = 0; i < unroll_count; ++i)
        load_doubles(cursor + i * lane_count * sizeof(Real), values[i],
                     std::make_index_sequence<lane_count>());
      sums[0] += values[0] + values[1];
      sums[1] += values[2] + values[3];
      squares[0] += values[0] * values[0] + values[1] * values[1];
      squares[1] += values[2] * values[2] + values[3] * values[3];
    }
    bytes.remove_prefix(vector_size);
    moments->count += static_cast<double>(vector_size) / sizeof(Real);
    for (std::size_t lane = 0; vector_size > 0 && lane < ByteCount / sizeof(Real); ++lane) {
      moments->min = std::min<double>(moments->min, min[lane]);
      moments->max = std::max<double>(moments->max, max[lane]);
    }
    for (std::size_t lane = 0; lane < lane_count; ++lane) {
      moments->sum += (sums[0] + sums[1])[lane];
      moments->sum_squares += (squares[0] + squares[1])[lane];
    }
    for (; !bytes.empty(); bytes.remove_prefix(sizeof(Real)))
      moments->add_value(load_unaligned<Real>(bytes.data()));
  }

  template <class Doubles, std::size_t... Lane>
  [[gnu::always_inline]] static void load_doubles(const char* source, Doubles& destination,
                                                  std::index_sequence<Lane...> /*lanes*/) {
    destination = Doubles{load_unaligned<Real>(source + Lane * sizeof(Real))...};
  }
};

/// Maps a float's bits to an integer that has the order of the float's value. It is its own
/// inverse.
inline std::int32_t flip_negative_bits(std::int32_t bits) {
  return bits ^ (bits >> 31 & 0x7FFF'FFFF);
}

inline std::int32_t compute_sort_key(double value) {
  constexpr double limit = std::numeric_limits<float>::max();
  return flip_negative_bits(
      std::bit_cast<std::int32_t>(static_cast<float>(std::clamp(value, -limit, limit))));
}

/// A bucket holds the sort keys that are equal after the shift.
struct BucketRange {
  int shift = 0;
  std::int32_t first = 0;
  std::int32_t last = 0;
};

/// Computes each value's bucket, relative to the first. The clamp handles doubles beyond a float's
/// range, and subnormals on a CPU that is set to compare them as zero.
template <class Real>
struct BucketKernel {
  template <std::size_t ByteCount>
  [[gnu::always_inline]] static void run(std::string_view bytes, BucketRange range,
                                         std::int32_t* buckets) {
    constexpr std::size_t lane_count = ByteCount / sizeof(float);
    constexpr std::size_t stride = lane_count * sizeof(Real);
    using Keys = SimdVector<std::int32_t, ByteCount>;
    const Keys first = Keys{} + range.first;
    const Keys last = Keys{} + range.last;
    for (; bytes.size() >= stride; bytes.remove_prefix(stride), buckets += lane_count) {
      SimdVector<Real, stride> reals;
      std::memcpy(&reals, bytes.data(), sizeof reals);
      auto keys =
          reinterpret_cast<Keys>(__builtin_convertvector(reals, SimdVector<float, ByteCount>));
      keys = (keys ^ (keys >> 31 & 0x7FFF'FFFF)) >> range.shift;
      keys = keys < first ? first : keys;
      keys = (keys > last ? last : keys) - first;
      std::memcpy(buckets, &keys, sizeof keys);
    }
    for (; !bytes.empty(); bytes.remove_prefix(sizeof(Real))) {
      const std::int32_t bucket =
          compute_sort_key(load_unaligned<Real>(bytes.data())) >> range.shift;
      *buckets++ = std::clamp(bucket, range.first, range.last) - range.first;
    }
  }
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
