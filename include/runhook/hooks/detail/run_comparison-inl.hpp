#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "runhook/core/path.hpp"
#include "runhook/core/text.hpp"
#include "runhook/hooks/detail/run_comparison.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Whether the mirror has no curves of a run, or has one that the session also has. An event file
/// begins with its creation time.
inline bool are_curves_related(const CopyContext& context, const CheckpointStore& mirror) {
  constexpr std::uint64_t first_record_size = 40;
  if (is_same_directory(context.summary_dir, mirror.get_directory())) return true;
  const StorageClient local_storage(context.store->get_client().get_storage());
  bool has_curves = false;
  for (const DirectoryEntry& entry : mirror.get_client().list_directory(mirror.get_directory())) {
    if (!entry.name.ends_with(".runhook-run")) continue;
    has_curves = true;
    std::optional<StorageFile> local =
        local_storage.open_file_if_exists(join_path(context.summary_dir, entry.name));
    if (!local || local->get_size() < first_record_size) continue;
    StorageFile copy = mirror.get_client().open_file(join_path(mirror.get_directory(), entry.name));
    if (copy.get_size() >= first_record_size &&
        copy.read_string(0, first_record_size) == local->read_string(0, first_record_size))
      return true;
  }
  return !has_curves;
}

/// Whether two directories hold one run, judging by their contents, since release 0.1 wrote no
/// identifier.
inline bool has_common_origin(const CopyContext& context, const CheckpointStore& mirror,
                              const RunComparison& comparison) {
  const std::vector<std::int64_t>& local_steps = comparison.local.steps;
  // Different runs may begin with equal weights, so step 0 proves nothing.
  for (const std::int64_t step : comparison.mirror.steps) {
    if (step == 0 || !std::binary_search(local_steps.begin(), local_steps.end(), step)) continue;
    try {
      const CheckpointReader local = context.store->open_step(step);
      return std::ranges::equal(local.entries(), mirror.open_step(step).entries(), {},
                                &TensorEntry::crc32c, &TensorEntry::crc32c);
    } catch (const DamagedCheckpointError&) {
      continue;
    }
  }
  return are_curves_related(context, mirror);
}

inline bool is_same_run(const CopyContext& context, const CheckpointStore& mirror,
                        const RunComparison& comparison) {
  const RunHistory& local_history = comparison.local.history;
  const RunHistory& mirror_history = comparison.mirror.history;
  if (!comparison.mirror.is_in_use) return are_curves_related(context, mirror);
  // A directory without a usable checkpoint has nothing to lose.
  if (!comparison.mirror.newest_step &&
      mirror.may_be_interrupted_first_save(comparison.mirror.steps))
    return true;
  if (!comparison.local.newest_step && local_history.run_id.empty()) return true;
  if (!local_history.run_id.empty() && !mirror_history.run_id.empty())
    return local_history.run_id == mirror_history.run_id;
  return local_history.predates_run_ids() && mirror_history.predates_run_ids() &&
         has_common_origin(context, mirror, comparison);
}

RUNHOOK_INLINE RunComparison compare_with_mirror(const CopyContext& context,
                                                 const CheckpointStore& mirror) {
  RunComparison comparison{context.store->read_state(), mirror.read_state(), {}};
  const RunHistory& local_history = comparison.local.history;
  const RunHistory& mirror_history = comparison.mirror.history;
  const std::string local_path = format_path(context.store->get_directory());
  const std::string mirror_path = format_path(mirror.get_directory());
  if (!is_same_run(context, mirror, comparison)) {
    throw ConfigError(
        format_message("the mirror {} holds another run than {}. Give each run its own mirror, or "
                       "use an empty checkpoint_dir to continue the mirror's run",
                       mirror_path, local_path));
  }
  const bool is_local_current = mirror_history.is_prefix_of(local_history);
  if (!is_local_current && !local_history.is_prefix_of(mirror_history)) {
    throw ConfigError(
        format_message("{} and its mirror {} have diverged: one went back to [{}] and the other to "
                       "[{}]. Move one of them away to continue with the other",
                       local_path, mirror_path, join_strings(local_history.branches, ", "),
                       join_strings(mirror_history.branches, ", ")));
  }
  comparison.history = {local_history.run_id.empty() ? mirror_history.run_id : local_history.run_id,
                        (is_local_current ? local_history : mirror_history).branches};
  return comparison;
}

RUNHOOK_INLINE bool is_same_directory(const Path& a, const Path& b) {
  std::error_code ignored;
  return std::filesystem::equivalent(a, b, ignored);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
