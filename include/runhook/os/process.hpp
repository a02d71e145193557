#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/core/clock.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Runs the program `command[0]` with the remaining arguments and no shell, and waits for it.
/// Returns its exit status, or nothing if it and its children were killed after `timeout`. Throws
/// `IoError` if it cannot be started. An empty `working_directory` means the current one.
std::optional<int> run_process(const std::vector<std::string>& command, Duration timeout,
                               const std::filesystem::path& working_directory = {});

namespace detail::os {

struct ProcessResult {
  std::optional<int> status;  ///< As `run_process` returns it.
  std::string output;
  std::string errors;
};

/// Like `run_process`, with the standard streams in memory. On Linux the program is killed if this
/// process is, since it could otherwise overwrite the work of the next job.
ProcessResult capture_process(const std::vector<std::string>& command, Duration timeout,
                              std::string_view input);

}  // namespace detail::os

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/os/process-inl.hpp"
#endif
