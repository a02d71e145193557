#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "runhook/checkpoint/tensor_entry.hpp"
#include "runhook/distributed/process_group.hpp"
#include "runhook/session/detail/value_table.hpp"

namespace runhook::inline RUNHOOK_ABI {

class SessionRunHook;

}  // namespace runhook::inline RUNHOOK_ABI

namespace runhook::inline RUNHOOK_ABI::detail {

/// The means of accumulated values: a window for each hook that shows them, their sums over the
/// ranks, and their place in a checkpoint.
class MeanWindows {
 public:
  /// Borrows its arguments.
  MeanWindows(ValueTable& table, ProcessGroup& ranks) : table_(&table), ranks_(&ranks) {
    table.set_distributed(ranks.is_distributed());
  }

  /// `key` identifies the window in checkpoints. Equal keys are told apart by their order.
  void add_window(const SessionRunHook* hook, std::string key);
  /// The value's own number if `hook` has no window, or nothing in it.
  double get_mean(const SessionRunHook* hook, const Value& value) const;
  void reset_window(const SessionRunHook* hook);

  /// This rank's `ControlState::sum_status`.
  std::int64_t get_sum_status() const;
  /// A collective that directly follows the round which agreed on `status`.
  void share_sums(std::int64_t status);

  void save_windows(Metadata& metadata) const;
  void restore_windows(const Metadata& metadata);

 private:
  // A higher status is `has_new_names` plus the rank that has them.
  enum SumStatus : std::int64_t { has_no_sums, has_sums, has_new_names };

  struct Window {
    const SessionRunHook* hook;
    std::string key;
  };

  std::size_t find_window(const SessionRunHook* hook) const;
  std::string make_key_prefix(std::size_t window_index) const;
  void share_names(int root);

  ValueTable* table_;
  ProcessGroup* ranks_;
  std::vector<Window> windows_;
  std::vector<Value*> shared_values_;  // The same names in the same order on every rank.
  std::vector<double> buffer_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/detail/mean_windows-inl.hpp"
#endif
