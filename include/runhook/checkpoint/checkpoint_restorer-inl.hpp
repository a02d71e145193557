#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "runhook/checkpoint/checkpoint_restorer.hpp"
#include "runhook/checkpoint/checkpoint_search.hpp"
#include "runhook/checkpoint/format/file_names.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/listing.hpp"
#include "runhook/checkpoint/restore_plan.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/path.hpp"
#include "runhook/core/text.hpp"
#include "runhook/io/io_errors.hpp"
#include "runhook/tensor/kernels/copy.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE CheckpointRestorer::Result CheckpointRestorer::restore_checkpoint(
    const ResumeRequest& request, WarningCallback warn) {
  Result result;
  std::vector<std::int64_t> candidates;
  Metadata metadata;
  const auto list_steps = [&] {
    if (ranks_->get_rank() == 0) candidates = list_candidates(request, result);
    return candidates = broadcast_steps(candidates);
  };
  const auto read_step = [&](std::int64_t step) {
    // If this file is damaged, training starts from the variables, so they must stay unchanged.
    if (store_->may_be_interrupted_first_save(candidates))
      run_on_all_ranks(step, [&] {
        verify_checkpoint(store_->get_path(step), store_->get_client().get_storage());
      });
    run_on_all_ranks(step, [&] { metadata = load_step(step); });
  };
  CheckpointSearchResult search = find_valid_checkpoint(list_steps, read_step);
  if (!search.valid_step &&
      (result.is_going_back || !store_->may_be_interrupted_first_save(candidates))) {
    throw CheckpointError(format_message(
        "no checkpoint in {} is valid. Restore one from a backup, or move these files away to "
        "start from step 0:\n  {}",
        format_path(store_->get_directory()), join_strings(search.damage_messages, "\n  ")));
  }
  for (const std::string& message : search.damage_messages) {
    if (!message.empty())
      warn(format_message("{}; falling back to step {}", message, search.valid_step.value_or(0)));
  }
  result.damaged_steps = std::move(search.damaged_steps);
  if (!search.valid_step) return result;
  variables_->set_partially_restored(false);
  for (const std::string& warning : warnings_) warn(warning);
  result.checkpoint = {*search.valid_step, std::move(metadata), absent_names_};
  skipped_names_.clear();
  variables_->call_restore_callbacks();
  return result;
}

RUNHOOK_INLINE std::vector<std::int64_t> CheckpointRestorer::list_candidates(
    const ResumeRequest& request, Result& result) const {
  const DirectoryState state = store_->read_state(!request.step);
  std::vector<std::int64_t> steps = state.list_usable_steps(state.history);
  if (state.newest_step) result.history = state.history;
  // A request has been applied once a checkpoint of the current branch records it.
  const std::string branch = request.format_request();
  const bool is_branch_saved = state.history.is_prefix_of(get_history(state.newest_metadata));
  result.is_going_back =
      request.step &&
      !(store_->is_locked() && (is_branch_saved || state.history.branches.back() != branch) &&
        get_text(state.newest_metadata, resume_from_key) == branch);
  // An interrupted `resume_from` leaves abandoned steps, but so does a user who restores a backup.
  if (steps.size() < state.steps.size() && !result.is_going_back &&
      (store_->is_locked() || steps.empty())) {
    throw CheckpointError(format_message(
        "{} has checkpoints after step {}, to which the run has gone back. To resume from them, "
        "remove the hidden files {}* there; otherwise move them away",
        format_path(store_->get_directory()), state.get_last_usable_step(state.history),
        history_marker_prefix));
  }
  if (!result.is_going_back) return steps;
  if (result.history && (is_branch_saved || state.history.branches.back() != branch))
    result.history->branches.push_back(branch);
  std::vector<std::string> names;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (*step == *request.step) return {*step};
    names.push_back(format_checkpoint_name({*step}));
  }
  throw CheckpointError(
      format_message("resume_from is {}, but {} has no such checkpoint. It has: {}", *request.step,
                     format_path(store_->get_directory()), format_name_list(names)));
}

RUNHOOK_INLINE std::vector<std::int64_t> CheckpointRestorer::broadcast_steps(
    const std::vector<std::int64_t>& steps) {
  std::string bytes;
  for (const std::int64_t step : steps) bytes += view_bytes(step);
  ranks_->broadcast_from_chief(bytes);
  std::vector<std::int64_t> chief_steps;
  for (std::size_t offset = 0; offset < bytes.size(); offset += sizeof(std::int64_t))
    chief_steps.push_back(load_unaligned<std::int64_t>(&bytes[offset]));
  return chief_steps;
}

/// If any rank finds the step damaged or removed, every rank throws the same type of error.
RUNHOOK_INLINE void CheckpointRestorer::run_on_all_ranks(std::int64_t step,
                                                         FunctionRef<void()> read_step) {
  enum Status : std::int64_t { valid, damaged, removed };
  Status status = valid;
  std::exception_ptr error;
  try {
    read_step();
  } catch (const DamagedCheckpointError&) {
    status = damaged;
    error = std::current_exception();
  } catch (const IoError& io_error) {
    if (!is_not_found(io_error.code()) && !is_stale(io_error.code())) throw;
    status = removed;
    error = std::current_exception();
  }
  const std::int64_t agreed_status = ranks_->reduce_maximum(status);
  if (agreed_status == valid) return;
  if (agreed_status == status) std::rethrow_exception(error);
  // The rank that has found the damage reports it.
  if (agreed_status == damaged) throw DamagedCheckpointError("");
  throw IoError(format_message("another rank cannot read step {}", step),
                std::make_error_code(std::errc::no_such_file_or_directory));
}

RUNHOOK_INLINE Metadata CheckpointRestorer::load_step(std::int64_t step) {
  warnings_.clear();
  absent_names_.clear();
  is_reloading_ = has_changed_variables_;
  const Storage& storage = store_->get_client().get_storage();
  TensorSource source(store_->open_step(step), storage);
  const CheckpointReader& main_file = source.get_reader();
  if (!main_file.has_checksums() || main_file.step() != step) {
    throw CheckpointError(
        format_message("{} was not saved by a session as step {}. To start from its values, move "
                       "it elsewhere and use warm_start",
                       format_path(main_file.path()), step));
  }
  const std::int64_t file_count = get_rank_file_count(main_file);
  const std::int64_t saved_rank_count = std::max<std::int64_t>(file_count, 1);
  if (saved_rank_count != ranks_->get_rank_count())
    throw_unless_rank_state_adapts(main_file.path(), saved_rank_count);
  load_file(source, file_count > 0 ? std::optional(false) : std::nullopt, saved_rank_count);
  if (file_count > 0) {
    // A new rank loads nothing from this file, but must also reset its variables.
    TensorSource rank_source(store_->open_rank_file(main_file, ranks_->get_rank() % file_count),
                             storage);
    load_file(rank_source, true, saved_rank_count);
  }
  return main_file.metadata();
}

RUNHOOK_INLINE void CheckpointRestorer::throw_unless_rank_state_adapts(
    const Path& path, std::int64_t saved_rank_count) const {
  std::vector<std::string> names;
  for (const TrackedItem& item : variables_->list_all_items()) {
    if (is_rank_state(item) && item.options.on_rank_count_change == OnRankCountChange::fail)
      names.push_back(item.name);
  }
  if (names.empty()) return;
  throw CheckpointError(format_message(
      "{} has per-rank state for {} rank(s), and this job has {}. Run it with the same rank count, "
      "or track {} with the option on_rank_count_change",
      format_path(path), saved_rank_count, ranks_->get_rank_count(), format_name_list(names)));
}

RUNHOOK_INLINE void CheckpointRestorer::load_file(TensorSource& source,
                                                  std::optional<bool> per_rank,
                                                  std::int64_t saved_rank_count) {
  constexpr std::array policies{OnRankCountChange::reinitialize, OnRankCountChange::keep_by_rank};
  const std::size_t discarding_count = saved_rank_count == ranks_->get_rank_count() ? 0
                                       : ranks_->get_rank() < saved_rank_count      ? 1
                                                                                    : 2;
  TrackedItems items = variables_->list_unexpanded_items();
  if (!has_changed_variables_) record_initial_values(items);
  RestorePlan plan(source, std::move(items),
                   {.per_rank = per_rank,
                    .thread_count = store_->get_client().get_storage().thread_count,
                    .shard_layouts = &shards_->get_layouts(),
                    .discarding_policies = std::span(policies).first(discarding_count)});
  plan.throw_if_incompatible(
      "\nFor a changed model, use a new checkpoint_dir, with warm_start to load the compatible "
      "variables.");
  if (!is_reloading_) {
    record_skipped_items(plan.get_missing_items());
    record_skipped_items(plan.get_discarded_items());
  }
  variables_->set_partially_restored(true);
  has_changed_variables_ = true;
  plan.verify_while_loading();
  for (const std::string& warning : plan.get_warnings()) {
    if (ranks_->get_rank() == 0) warnings_.push_back(warning);
  }
  for (const TrackedItem& item : plan.get_missing_items()) {
    if (!is_hook_state(item.name)) absent_names_.push_back(item.name);
    // The load has emptied a container that started empty.
    if ((item.variable && !item.is_dynamic) ||
        (item.container && item.options.optional && !is_empty_at(item, get_size(item))))
      reset_to_initial_value(item, source.get_path());
  }
  for (const TrackedItem& item : plan.get_discarded_items())
    reset_to_initial_value(item, source.get_path());
}

RUNHOOK_INLINE void CheckpointRestorer::record_skipped_items(const TrackedItems& items) {
  for (const TrackedItem& item : items) {
    if (item.variable && !item.is_dynamic) initial_values_.try_emplace(item.name, *item.variable);
    skipped_names_.insert(item.name);
  }
}

/// If the first step to be loaded turns out to be damaged, an older one may lack these variables.
/// Copying large ones for that rare case would cost too much.
RUNHOOK_INLINE void CheckpointRestorer::record_initial_values(const TrackedItems& items) {
  constexpr std::int64_t max_element_count = 1 << 17;
  for (const TrackedItem& item : items) {
    const bool may_be_absent = item.options.optional || is_hook_state(item.name) ||
                               item.options.on_rank_count_change != OnRankCountChange::fail;
    if (may_be_absent && item.variable && get_size(item).element_count() <= max_element_count)
      initial_values_.try_emplace(item.name, *item.variable);
  }
}

/// An item that the checkpoint does not supply must have the value that the program gave it, also
/// after a rollback or the load of a damaged step.
RUNHOOK_INLINE void CheckpointRestorer::reset_to_initial_value(const TrackedItem& item,
                                                               const Path& path) {
  if (!is_reloading_) return;
  if (const auto value = initial_values_.find(item.name);
      item.variable && value != initial_values_.end()) {
    value->second.write_to(*item.variable);
  } else if (!skipped_names_.contains(item.name)) {
    throw CheckpointError(format_message(
        "cannot roll back to {}, which has no value of {} for this job: move any damaged later "
        "checkpoint away, and restart the program",
        format_path(path), quote_json(item.name)));
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
