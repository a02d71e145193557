#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/run_history.hpp"
#include "runhook/core/crc32c.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/os/host.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

inline constexpr std::string_view upgraded_run_prefix = "v1-";

inline std::string format_branch_marker(const RunHistory& history, std::size_t index,
                                        std::string_view branch) {
  return format_message("{}{}.{}.{}", history_marker_prefix, history.run_id, index, branch);
}

RUNHOOK_INLINE void set_history(Metadata& metadata, const RunHistory& history) {
  set_text(metadata, run_id_key, history.run_id);
  if (!history.branches.empty())
    set_text(metadata, branches_key, join_strings(history.branches, " "));
}

RUNHOOK_INLINE std::string generate_run_id(bool predates_run_ids) {
  return format_message("{}{:016x}", predates_run_ids ? upgraded_run_prefix : "",
                        os::generate_random_bits());
}

RUNHOOK_INLINE std::string format_branch(std::int64_t step, std::string_view resume_tag) {
  return resume_tag.empty() ? format_message("{}", step)
                            : format_message("{}-{:08x}", step, compute_crc32c(resume_tag));
}

RUNHOOK_INLINE StringSet format_history_markers(const RunHistory& history) {
  StringSet markers;
  markers.insert(format_message("{}{}", history_marker_prefix, history.run_id));
  for (std::size_t i = 0; i < history.branches.size(); ++i)
    markers.insert(format_branch_marker(history, i, history.branches[i]));
  return markers;
}

RUNHOOK_INLINE RunHistory merge_history(const StringSet& markers, const Metadata* newest_metadata) {
  RunHistory history = newest_metadata != nullptr ? get_history(*newest_metadata) : RunHistory();
  if (history.run_id.empty() && !markers.empty()) {
    std::string_view name = std::string_view(*markers.begin()).substr(history_marker_prefix.size());
    if (newest_metadata == nullptr || name.starts_with(upgraded_run_prefix))
      history.run_id = take_field(name, '.');
  }
  while (true) {
    const std::string prefix = format_branch_marker(history, history.branches.size(), "");
    const auto marker = markers.lower_bound(prefix);
    if (marker == markers.end() || !marker->starts_with(prefix)) return history;
    history.branches.push_back(marker->substr(prefix.size()));
  }
}

}  // namespace detail

RUNHOOK_INLINE bool RunHistory::predates_run_ids() const {
  return run_id.empty() || run_id.starts_with(detail::upgraded_run_prefix);
}

RUNHOOK_INLINE bool RunHistory::is_prefix_of(const RunHistory& other) const {
  return branches.size() <= other.branches.size() &&
         std::equal(branches.begin(), branches.end(), other.branches.begin());
}

RUNHOOK_INLINE std::int64_t RunHistory::get_last_shared_step(const RunHistory& earlier) const {
  std::int64_t last_step = std::numeric_limits<std::int64_t>::max();
  for (std::size_t i = earlier.branches.size(); i < branches.size(); ++i) {
    std::string_view branch = branches[i];
    last_step = std::min(
        last_step, detail::parse_integer(detail::take_field(branch, '-')).value_or(last_step));
  }
  return last_step;
}

RUNHOOK_INLINE RunHistory get_history(const Metadata& metadata) {
  using namespace detail;
  const std::string_view run_id = get_text(metadata, run_id_key);
  std::string_view branches = get_text(metadata, branches_key);
  // These become parts of file names.
  if (run_id.find_first_not_of("0123456789abcdef-v") != std::string_view::npos ||
      branches.find_first_not_of("0123456789abcdef- ") != std::string_view::npos)
    throw CheckpointError(
        format_message("a checkpoint has an invalid {} or {}", run_id_key, branches_key));
  RunHistory history{std::string(run_id)};
  while (!branches.empty()) history.branches.emplace_back(take_field(branches, ' '));
  return history;
}

}  // namespace runhook::inline RUNHOOK_ABI
