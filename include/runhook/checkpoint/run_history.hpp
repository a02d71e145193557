#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/tensor_entry.hpp"
#include "runhook/core/containers.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The identity of a run, and each time that it has gone back. It only ever grows, so two
/// directories of one run can be compared even if they have no step in common.
struct RunHistory {
  /// Random. It is empty for a checkpoint of release 0.1.
  std::string run_id{};
  /// The step that each branch went back to, followed by a checksum of its `resume_tag` if it had
  /// one.
  std::vector<std::string> branches{};

  /// Whether the run began under release 0.1, and so may have checkpoints without an identifier.
  bool predates_run_ids() const;
  /// Whether `other` has these branches, and possibly more.
  bool is_prefix_of(const RunHistory& other) const;
  /// The last step of `earlier` that the later branches of this history have not abandoned.
  std::int64_t get_last_shared_step(const RunHistory& earlier) const;
};

/// The history with which a checkpoint was saved. Throws `CheckpointError` if it is malformed.
RunHistory get_history(const Metadata& metadata);

namespace detail {

void set_history(Metadata& metadata, const RunHistory& history);
std::string generate_run_id(bool predates_run_ids);
std::string format_branch(std::int64_t step, std::string_view resume_tag);

// A directory also holds its history in the names of empty files, since a branch exists before its
// first checkpoint does. Creating an empty file is atomic on any storage.

inline constexpr std::string_view history_marker_prefix = ".runhook-run-";
StringSet format_history_markers(const RunHistory& history);
/// The history of a directory, given its markers and its newest valid header, which may be null.
RunHistory merge_history(const StringSet& markers, const Metadata* newest_metadata);

}  // namespace detail

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/run_history-inl.hpp"
#endif
