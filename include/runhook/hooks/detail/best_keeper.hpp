#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runhook/checkpoint/best_record.hpp"
#include "runhook/hooks/detail/best_score.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The part of the saver that decides which checkpoint is the best. Its score always belongs to a
/// valid file. Under a coordinator, every rank makes the same calls.
class BestKeeper {
 public:
  BestKeeper(std::string name, Mode mode, std::int64_t warm_up_steps);

  std::optional<std::int64_t> get_step() const { return best_.get_step(); }
  void track_state(Variables& state) { best_.track_state(state); }
  void start_watching(SessionRunContext& context);

  /// Returns whether the current step has a new score, and that is the best so far.
  bool update_best(SessionRunContext& context);
  /// After a restore: if the best file is missing or damaged, or was chosen by other options, takes
  /// the best of the remaining checkpoints.
  void reconcile_with_files(SessionRunContext& context);

 private:
  BestRecord choose_best(SessionRunContext& context) const;
  BestRecord find_best_checkpoint(SessionRunContext& context) const;
  std::optional<double> read_score(const CheckpointStore& store, std::int64_t step) const;

  BestScore best_;
  std::uint32_t criterion_;
  bool has_other_ranks_ = false;
};

/// Exempts from rotation the checkpoint that was the best at the restored step, and any that has
/// been since, unless a better score under `criterion` has replaced it.
void keep_former_best_steps(SessionRunContext& context, std::optional<std::int64_t> tracked_step,
                            std::optional<std::uint32_t> criterion);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/detail/best_keeper-inl.hpp"
#endif
