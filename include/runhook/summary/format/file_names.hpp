#pragma once

#include <string_view>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline constexpr std::string_view event_file_prefix = "events.out.tfevents.";

// The suffix of an event file says whose restore may truncate it: nobody's, the session that
// checkpoints its directory, or the one that checkpoints the parent. So the files of evaluators and
// of other tools are never changed.
inline constexpr std::string_view unowned_suffix = ".runhook";
inline constexpr std::string_view run_suffix = ".runhook-run";
inline constexpr std::string_view subrun_suffix = ".runhook-subrun";

/// One of the suffixes above, or an empty string if runhook did not write the file.
inline std::string_view get_event_file_suffix(std::string_view name) {
  for (const std::string_view suffix : {unowned_suffix, run_suffix, subrun_suffix}) {
    if (name.starts_with(event_file_prefix) && name.ends_with(suffix)) return suffix;
  }
  return {};
}

inline bool is_event_file(std::string_view name, std::string_view suffix) {
  return get_event_file_suffix(name) == suffix;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
