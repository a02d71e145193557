#pragma once

#include <filesystem>

#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/checkpoint/copy_queue.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The session's directory and a mirror, which are known to hold the same run.
struct RunComparison {
  DirectoryState local;
  DirectoryState mirror;
  /// The longer of their histories, which contains the other.
  RunHistory history;

  bool is_mirror_history_longer() const {
    return history.branches.size() > local.history.branches.size();
  }
};

/// Reads both directories, and changes neither. Throws `ConfigError` if they hold different runs,
/// or if each has gone back without the other.
RunComparison compare_with_mirror(const CopyContext& context, const CheckpointStore& mirror);

/// Whether two paths denote one existing directory.
bool is_same_directory(const std::filesystem::path& a, const std::filesystem::path& b);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/detail/run_comparison-inl.hpp"
#endif
