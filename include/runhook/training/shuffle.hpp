#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The finalizer of SplitMix64.
constexpr std::uint64_t mix_bits(std::uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

/// A permutation of [0, size) that can be read at any position without a table. A Feistel network
/// permutes the smallest square that contains the range, and cycle walking returns to the range.
class Shuffle {
 public:
  explicit Shuffle(std::uint64_t size) : size_(size) {
    for (std::uint64_t bit = std::uint64_t{1} << 31; bit > 0; bit >>= 1) {
      if ((side_ + bit) * (side_ + bit) < size) side_ += bit;
    }
    side_ = std::max<std::uint64_t>(side_ + 1, 4);  // A smaller square mixes poorly.
  }

  /// Replaces each position by the element that the permutation of `key` has there.
  void permute_positions(std::uint64_t key, std::span<std::int64_t> positions) const {
    // Independent positions are interleaved, to hide the latency of the multiplications.
    for (; positions.size() >= 8; positions = positions.subspan(8)) {
      apply_network<8>(key, positions.data());
      for (std::int64_t& position : positions.first(8)) walk_cycle(key, position);
    }
    for (std::int64_t& position : positions) {
      apply_network<1>(key, &position);
      walk_cycle(key, position);
    }
  }

 private:
  static constexpr std::uint64_t round_count = 8;

  void walk_cycle(std::uint64_t key, std::int64_t& position) const {
    while (static_cast<std::uint64_t>(position) >= size_) apply_network<1>(key, &position);
  }

  template <std::size_t Count>
  void apply_network(std::uint64_t key, std::int64_t* positions) const {
    std::array<std::uint64_t, Count> left, right;
    for (std::size_t i = 0; i < Count; ++i) {
      left[i] = static_cast<std::uint64_t>(positions[i]) / side_;
      right[i] = static_cast<std::uint64_t>(positions[i]) % side_;
    }
    for (std::uint64_t round = 0; round < round_count; ++round) {
      for (std::size_t i = 0; i < Count; ++i) {
        const std::uint64_t sum =
            left[i] + ((mix_bits(key + (round << 32 | right[i])) >> 32) * side_ >> 32);
        left[i] = right[i];
        right[i] = std::min(sum, sum - side_);
      }
    }
    for (std::size_t i = 0; i < Count; ++i)
      positions[i] = static_cast<std::int64_t>(left[i] * side_ + right[i]);
  }

  std::uint64_t size_;
  std::uint64_t side_ = 0;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
