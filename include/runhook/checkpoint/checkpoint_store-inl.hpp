#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/checkpoint/checkpoint_search.hpp"
#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/checkpoint/format/file_names.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/path.hpp"
#include "runhook/core/text.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE std::vector<std::int64_t> DirectoryState::list_usable_steps(
    const RunHistory& current) const {
  return {steps.begin(),
          std::upper_bound(steps.begin(), steps.end(), get_last_usable_step(current))};
}

RUNHOOK_INLINE CheckpointStore::CheckpointStore(detail::Path directory, const Storage& storage)
    : directory_(std::move(directory)), client_(storage) {}

RUNHOOK_INLINE CheckpointStore::~CheckpointStore() = default;

RUNHOOK_INLINE detail::Path CheckpointStore::get_path(std::int64_t step,
                                                      std::optional<std::int64_t> rank) const {
  return detail::join_path(directory_, detail::format_checkpoint_name({step, rank}));
}

// Reading.

RUNHOOK_INLINE std::vector<std::int64_t> CheckpointStore::list_steps() const {
  return list_committed_steps(list_directory());
}

RUNHOOK_INLINE std::vector<Checkpoint> CheckpointStore::list_checkpoints() const {
  std::vector<Checkpoint> checkpoints;
  for (const auto& [step, files] : list_directory().steps) {
    if (!files.is_committed) continue;
    checkpoints.push_back({step, get_path(step)});
    for (const std::int64_t rank : files.ranks)
      checkpoints.back().rank_paths.push_back(get_path(step, rank));
  }
  return checkpoints;
}

RUNHOOK_INLINE DirectoryState CheckpointStore::read_state(bool is_header_optional) const {
  DirectoryState state;
  Listing listing;
  const auto list_headers_to_read = [&] {
    state.steps = list_committed_steps(listing = list_directory());
    const bool has_branch = listing.history_markers.size() > 1;
    return is_header_optional && !has_branch ? std::vector<std::int64_t>() : state.steps;
  };
  const auto read_header = [&](std::int64_t step) {
    state.newest_metadata = open_step(step).metadata();
  };
  state.newest_step = find_valid_checkpoint(list_headers_to_read, read_header).valid_step;
  state.is_in_use = !state.steps.empty() || !listing.history_markers.empty();
  if (!state.steps.empty())
    state.history = detail::merge_history(listing.history_markers,
                                          state.newest_step ? &state.newest_metadata : nullptr);
  // Without a valid header, no step is known to be abandoned.
  if (!state.newest_step) detail::set_history(state.newest_metadata, state.history);
  return state;
}

RUNHOOK_INLINE std::vector<std::string> CheckpointStore::list_labels(std::int64_t step) const {
  const auto get_labels = [&](const StepIndex& steps) {
    const auto found = steps.find(step);
    return found == steps.end() ? std::vector<std::string>() : found->second.labels;
  };
  if (!is_prepared_) return get_labels(list_directory().steps);
  return get_labels(periodic_steps_.contains(step) ? periodic_steps_ : listing_.steps);
}

RUNHOOK_INLINE CheckpointReader CheckpointStore::open_step(std::int64_t step) const {
  return CheckpointReader(get_path(step), client_.get_storage());
}

RUNHOOK_INLINE CheckpointReader CheckpointStore::open_rank_file(const CheckpointReader& main_file,
                                                                std::int64_t rank) const {
  using namespace detail;
  const std::int64_t step = main_file.step().value_or(0);
  std::string name = format_checkpoint_name({step, rank});
  // The files of a quarantined step have the same suffix.
  const std::string main_name = format_path(main_file.path().filename());
  if (const std::string stem = format_checkpoint_name({step}); main_name.starts_with(stem))
    name += main_name.substr(stem.size());
  const auto throw_damaged = [&](std::string_view reason) {
    throw DamagedCheckpointError(
        format_message("{} is damaged: {} {}", format_path(main_file.path()), name, reason));
  };
  const Path path = join_path(directory_, name);
  if (!client_.has_file(path) && client_.has_file(main_file.path())) throw_damaged("is missing");
  CheckpointReader file(path, client_.get_storage());
  if (file.step() != step ||
      get_text(file.metadata(), save_id_key) != format_rank_save_id(main_file.metadata(), rank))
    throw_damaged("is from another save or another rank");
  return file;
}

RUNHOOK_INLINE bool CheckpointStore::may_be_interrupted_first_save(
    std::span<const std::int64_t> steps) const {
  return steps.empty() || (!client_.can_modify_files() && steps.back() == 0);
}

// Writing.

RUNHOOK_INLINE std::unique_ptr<AtomicFileWriter> CheckpointStore::create_file(
    std::int64_t step, std::optional<std::int64_t> rank) const {
  return std::make_unique<AtomicFileWriter>(client_, get_path(step, rank));
}

RUNHOOK_INLINE void CheckpointStore::commit_step(std::int64_t step, AtomicFileWriter& main_file,
                                                 std::int64_t rank_count) {
  main_file.publish_file();
  StepFiles& files = listing_.steps[step];
  files.is_committed = true;
  files.ranks.clear();
  for (std::int64_t rank = 0; rank < rank_count; ++rank) files.ranks.push_back(rank);
}

RUNHOOK_INLINE void CheckpointStore::add_label(std::int64_t step, std::string_view label) {
  const std::vector<std::string> labels = list_labels(step);
  if (std::find(labels.begin(), labels.end(), label) != labels.end()) return;
  client_.create_empty_file(get_label_path(step, label));
  client_.sync_directory(directory_);
  (periodic_steps_.contains(step) ? periodic_steps_ : listing_.steps)[step].labels.emplace_back(
      label);
}

// Removing and renaming.

RUNHOOK_INLINE void CheckpointStore::lock_directory(WarningCallback warn) {
  lock_.emplace(client_, directory_, "checkpoints", warn);
}

RUNHOOK_INLINE void CheckpointStore::unlock_directory() {
  lock_.reset();
  is_prepared_ = false;
}

RUNHOOK_INLINE void CheckpointStore::prepare_for_writing() {
  is_prepared_ = is_locked();
  throw_unless_prepared();
  listing_ = list_directory();
  periodic_steps_.clear();
  for (const std::string& name : listing_.staging_files)
    client_.remove_file(detail::join_path(directory_, name));
  for (auto step = listing_.steps.begin(); step != listing_.steps.end();) {
    if (!step->second.is_committed) remove_step(*step);
    step = step->second.is_committed ? std::next(step) : listing_.steps.erase(step);
  }
}

RUNHOOK_INLINE RunHistory CheckpointStore::complete_history(const Metadata& metadata) const {
  throw_unless_prepared();
  return detail::merge_history(listing_.history_markers, &metadata);
}

RUNHOOK_INLINE void CheckpointStore::write_history(const RunHistory& history) {
  throw_unless_prepared();
  detail::StringSet markers = detail::format_history_markers(history);
  for (const std::string& name : markers) {
    if (!listing_.history_markers.contains(name))
      client_.create_empty_file(detail::join_path(directory_, name));
  }
  // Even if nothing has changed, since an earlier writer may have been killed before its sync.
  client_.sync_directory(directory_);
  // Last, since a mirror that has curves and no marker is taken for another run's.
  for (const std::string& name : listing_.history_markers) {
    if (markers.contains(name)) continue;
    client_.remove_file(detail::join_path(directory_, name));
    client_.sync_directory(directory_);
  }
  listing_.history_markers.swap(markers);
}

RUNHOOK_INLINE void CheckpointStore::quarantine_steps(std::int64_t first_step,
                                                      std::int64_t last_step,
                                                      std::string_view label) {
  throw_unless_prepared();
  StepIndex& steps = listing_.steps;
  steps.merge(periodic_steps_);
  auto step = steps.lower_bound(first_step);
  if (step == steps.end() || step->first > last_step) return;
  for (; step != steps.end() && step->first <= last_step; step = steps.erase(step)) {
    client_.quarantine_file(get_path(step->first), label);  // First, since it commits the step.
    for (const std::int64_t rank : step->second.ranks)
      client_.quarantine_file(get_path(step->first, rank), label);
    remove_labels(*step);
  }
  client_.sync_directory(directory_);
}

RUNHOOK_INLINE void CheckpointStore::apply_retention(
    const Retention& retention, FunctionRef<bool(std::int64_t step)> may_remove) {
  throw_unless_prepared();
  StepIndex& steps = listing_.steps;
  if (std::exchange(keep_every_, retention.keep_every) != retention.keep_every)
    steps.merge(periodic_steps_);
  if (retention.max_to_keep == 0) return;
  auto older_count = static_cast<std::int64_t>(steps.size()) - retention.max_to_keep;
  for (auto next = steps.begin(); older_count > 0; --older_count) {
    const auto step = next++;
    if (keep_every_ > 0 && step->first % keep_every_ == 0) {
      periodic_steps_.insert(steps.extract(step));
    } else if (!retention.is_kept_as_best(step->first)) {
      if (may_remove(step->first)) remove_step(*step);
      steps.erase(step);
    }
  }
}

RUNHOOK_INLINE void CheckpointStore::check_free_space(const Retention& retention,
                                                      WarningCallback warn) const {
  throw_unless_prepared();
  const std::optional<std::uint64_t> free_bytes =
      client_.get_storage().file_system->get_available_space(directory_);
  if (!free_bytes || listing_.steps.empty()) return;
  const auto& [step, files] = *listing_.steps.rbegin();
  std::uint64_t size = 0;
  try {
    size = client_.open_file(get_path(step)).get_size();
    if (!files.ranks.empty())
      size += files.ranks.size() * client_.open_file(get_path(step, 0)).get_size();
  } catch (const IoError&) {
    return;  // A listener may have moved the file. This check is only advice.
  }
  // A new checkpoint is written before an old one is removed.
  const auto missing_count =
      retention.max_to_keep - static_cast<std::int64_t>(listing_.steps.size());
  const auto required_count =
      static_cast<std::uint64_t>(std::max<std::int64_t>(missing_count, 0)) + 1;
  if (*free_bytes / std::max<std::uint64_t>(size, 1) >= required_count) return;
  warn(detail::format_message(
      "the disk of {} does not have enough free space for max_to_keep = {} and keep_every = {}, so "
      "a later save will fail",
      detail::format_path(directory_), retention.max_to_keep, retention.keep_every));
}

RUNHOOK_INLINE CheckpointStore::Listing CheckpointStore::list_directory() const {
  using namespace detail;
  Listing listing;
  for (DirectoryEntry& entry : client_.list_directory(directory_)) {
    if (entry.is_directory) continue;
    if (const auto name = parse_checkpoint_name(entry.name)) {
      StepFiles& files = listing.steps[name->step];
      if (name->rank) files.ranks.push_back(*name->rank);
      files.is_committed = files.is_committed || !name->rank;
    } else if (auto target = StorageClient::parse_staging_name(entry.name)) {
      if (target->starts_with(incomplete_step_prefix))
        target->remove_prefix(incomplete_step_prefix.size());
      if (parse_checkpoint_name(*target)) listing.staging_files.push_back(std::move(entry.name));
    } else if (entry.name.starts_with(history_marker_prefix)) {
      listing.history_markers.insert(std::move(entry.name));
    } else if (entry.name.starts_with(step_label_prefix)) {
      std::string_view label = std::string_view(entry.name).substr(step_label_prefix.size());
      if (const auto step = parse_integer(take_field(label, '.')))
        listing.steps[*step].labels.emplace_back(label);
    }
  }
  return listing;
}

RUNHOOK_INLINE std::vector<std::int64_t> CheckpointStore::list_committed_steps(
    const Listing& listing) {
  std::vector<std::int64_t> steps;
  for (const auto& [step, files] : listing.steps) {
    if (files.is_committed) steps.push_back(step);
  }
  return steps;
}

RUNHOOK_INLINE detail::Path CheckpointStore::get_label_path(std::int64_t step,
                                                            std::string_view label) const {
  return detail::join_path(
      directory_, detail::format_message("{}{}.{}", detail::step_label_prefix, step, label));
}

RUNHOOK_INLINE void CheckpointStore::throw_unless_prepared() const {
  if (!is_prepared_)
    throw ConfigError(detail::format_message(
        "call lock_directory and prepare_for_writing before changing the checkpoints in {}",
        detail::format_path(directory_)));
}

RUNHOOK_INLINE void CheckpointStore::remove_labels(const StepIndex::value_type& step) const {
  for (const std::string& label : step.second.labels)
    client_.remove_file(get_label_path(step.first, label));
}

RUNHOOK_INLINE void CheckpointStore::remove_step(const StepIndex::value_type& step) const {
  if (step.second.is_committed) client_.remove_file(get_path(step.first));
  for (const std::int64_t rank : step.second.ranks) client_.remove_file(get_path(step.first, rank));
  remove_labels(step);
}

RUNHOOK_INLINE std::int64_t get_rank_file_count(const CheckpointReader& main_file) {
  return detail::get_integer(main_file.metadata(), detail::rank_count_key).value_or(0);
}

RUNHOOK_INLINE std::optional<std::int64_t> get_best_step(const Metadata& metadata) {
  return detail::get_integer(metadata, detail::best_step_key);
}

RUNHOOK_INLINE std::string_view get_hook_metadata(const Metadata& metadata, std::string_view key) {
  return detail::get_text(metadata, std::string(detail::hook_key_prefix).append(key));
}

RUNHOOK_INLINE std::optional<double> get_reported_number(const Metadata& metadata,
                                                         std::string_view name) {
  using namespace detail;
  if (const auto number =
          parse_bits(get_text(metadata, std::string(final_key_prefix).append(name))))
    return number;
  std::string_view text = get_text(metadata, std::string(reported_key_prefix).append(name));
  if (take_field(text, ' ') != get_text(metadata, step_key)) return std::nullopt;
  return parse_bits(take_field(text, ' '));
}

}  // namespace runhook::inline RUNHOOK_ABI
