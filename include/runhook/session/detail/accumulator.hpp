#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

struct WeightedSum {
  double total = 0;
  double weight = 0;

  void add_sum(const WeightedSum& other) {
    total += other.total;
    weight += other.weight;
  }
  bool is_empty() const { return weight == 0; }
  double get_mean() const { return total / weight; }
};

/// The sums behind one name of `Step::accumulate`. Each window receives every step's sum
/// separately, so its rounding does not depend on when other windows are reset.
struct Accumulator {
  std::int64_t step = -1;  ///< The last that accumulated.
  WeightedSum step_sum{};
  bool is_step_committed = true;
  /// What the value was before `step`, in case that does not count.
  std::int64_t previous_step = -1;
  double previous_number = 0;
  /// Set under a coordinator: this rank's steps since the last agreement round.
  std::optional<WeightedSum> unshared_sum{};
  std::vector<WeightedSum> windows{};

  void add_to_windows(const WeightedSum& sum) {
    for (WeightedSum& window : windows) window.add_sum(sum);
  }

  /// Passes on `step_sum` once, unless its step is later than `completed_step`.
  void commit_step(std::int64_t completed_step) {
    if (is_step_committed || step > completed_step) return;
    is_step_committed = true;
    unshared_sum ? unshared_sum->add_sum(step_sum) : add_to_windows(step_sum);
  }
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
