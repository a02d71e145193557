#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/checkpoint/listing.hpp"
#include "runhook/core/crc32c.hpp"
#include "runhook/core/text.hpp"
#include "runhook/hooks/detail/best_keeper.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Holds the step and the score of the last report, which under a coordinator is a mean.
inline std::string format_score_key(std::uint32_t criterion) {
  return format_message("keep_best/{:08x}", criterion);
}

/// Quarantines the step if it is damaged.
inline bool verify_best_step(SessionRunContext& context, std::int64_t step) {
  CheckpointStore& store = context.checkpoint_store();
  if (step == context.global_step()) return true;
  if (!store.get_client().has_file(store.get_path(step))) return false;
  try {
    verify_checkpoint(store.get_path(step), context.storage());
    return true;
  } catch (const DamagedCheckpointError& error) {
    context.warn(error.what());
    store.quarantine_steps(step, step, "damaged");
    return false;
  }
}

inline void keep_former_best_step(SessionRunContext& context, std::int64_t step) {
  std::vector<std::int64_t>& steps = context.retention().former_best_steps;
  if (step >= 0 && std::find(steps.begin(), steps.end(), step) == steps.end())
    steps.push_back(step);
}

RUNHOOK_INLINE void keep_former_best_steps(SessionRunContext& context,
                                           std::optional<std::int64_t> tracked_step,
                                           std::optional<std::uint32_t> criterion) {
  if (const auto step = context.retention().best_step; step && step != tracked_step)
    keep_former_best_step(context, *step);
  for (const BestRecord& record :
       list_best_records(context.checkpoint_store(), context.global_step())) {
    if (record.criterion != criterion) keep_former_best_step(context, record.step);
  }
}

RUNHOOK_INLINE BestKeeper::BestKeeper(std::string name, Mode mode, std::int64_t warm_up_steps)
    : best_("keep_best", std::move(name), mode, 0, warm_up_steps),
      criterion_(compute_crc32c(best_.make_state_name(""))) {}

RUNHOOK_INLINE void BestKeeper::start_watching(SessionRunContext& context) {
  best_.start_watching(context);
  best_.declare_options(context, "keep_best");
}

RUNHOOK_INLINE bool BestKeeper::update_best(SessionRunContext& context) {
  const std::optional<double> local_score = best_.find_score(context);
  std::array<double, 3> totals{local_score.value_or(0), local_score ? 1.0 : 0.0,
                               has_failed(context) ? 1.0 : 0.0};
  context.sum_over_ranks(totals);
  const auto [sum, count, failure_count] = totals;
  if (count == 0 || failure_count > 0) return false;
  const std::int64_t step = context.global_step();
  const double score = sum / count;
  context.set_metadata(format_score_key(criterion_),
                       format_message("{} {}", step, format_bits(score)));
  if (!best_.is_improvement(score)) return false;
  best_.set_best(score, step);
  if (context.saved_step() == step && context.is_chief())
    add_best_record(context.checkpoint_store(), step, {step, score, criterion_});
  return true;
}

RUNHOOK_INLINE void BestKeeper::reconcile_with_files(SessionRunContext& context) {
  std::array rank_count{1.0};
  context.sum_over_ranks(rank_count);
  has_other_ranks_ = rank_count[0] > 1;
  std::array<double, 2> shared{};
  if (context.is_chief()) {
    const BestRecord best = choose_best(context);
    shared = {best.score, static_cast<double>(best.step)};
  }
  context.sum_over_ranks(shared);
  best_.set_best(shared[0], static_cast<std::int64_t>(shared[1]));
}

RUNHOOK_INLINE BestRecord BestKeeper::choose_best(SessionRunContext& context) const {
  CheckpointStore& store = context.checkpoint_store();
  keep_former_best_steps(context, best_.get_step(), criterion_);
  BestRecord best{best_.get_step().value_or(-1), best_.get_score(), criterion_};
  std::int64_t recorded_step = context.retention().best_step.value_or(-1);
  for (const BestRecord& record : list_best_records(store, context.global_step())) {
    recorded_step = record.step;
    if (record.criterion == criterion_) best = record;
  }
  if (best.step < 0 || best_.is_in_warm_up(best.step) || !verify_best_step(context, best.step)) {
    const std::int64_t former_step = std::exchange(best, find_best_checkpoint(context)).step;
    keep_former_best_step(context, former_step);  // A mirror may still have it.
    if (former_step >= 0 && !best_.is_in_warm_up(former_step)) {
      context.warn("the best checkpoint, step {}, is missing or damaged. {}", former_step,
                   best.step < 0
                       ? "No other has a score"
                       : format_message("The best of the others is step {}, with {} = {}",
                                        best.step, best_.get_name(), format_number(best.score)));
    }
  }
  if (best.step != recorded_step) add_best_record(store, context.global_step(), best);
  return best;
}

RUNHOOK_INLINE BestRecord BestKeeper::find_best_checkpoint(SessionRunContext& context) const {
  const CheckpointStore& store = context.checkpoint_store();
  while (true) {
    BestScore best = best_;
    best.set_best(0, -1);
    for (const std::int64_t step : store.list_steps()) {
      const std::optional<double> score =
          best.is_in_warm_up(step) ? std::nullopt : read_score(store, step);
      if (score && best.is_improvement(*score)) best.set_best(*score, step);
    }
    if (!best.get_step() || verify_best_step(context, *best.get_step()))
      return {best.get_step().value_or(-1), best.get_score(), criterion_};
  }
}

RUNHOOK_INLINE std::optional<double> BestKeeper::read_score(const CheckpointStore& store,
                                                            std::int64_t step) const {
  try {
    const CheckpointReader reader = store.open_step(step);
    std::string_view text = get_hook_metadata(reader.metadata(), format_score_key(criterion_));
    if (parse_integer(take_field(text, ' ')) == step) return parse_bits(text);
    for (const BestRecord& record : list_best_records(store, step)) {
      if (record.step == step && record.criterion == criterion_) return record.score;
    }
    // The file has only the chief's own numbers, which cannot be compared with a mean.
    if (has_other_ranks_) return std::nullopt;
    constexpr std::string_view step_prefix = "train/";
    const std::string& name = best_.get_name();
    const std::optional<double> score = get_reported_number(reader.metadata(), name);
    return score || !name.starts_with(step_prefix)
               ? score
               : get_reported_number(reader.metadata(), name.substr(step_prefix.size()));
  } catch (const DamagedCheckpointError&) {
    return std::nullopt;
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
