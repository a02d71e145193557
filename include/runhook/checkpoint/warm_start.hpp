#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runhook/checkpoint/tensor_source.hpp"
#include "runhook/checkpoint/variables.hpp"
#include "runhook/io/storage.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// What `warm_start`, or the session option of that name, loads.
struct WarmStart {
  /// A safetensors file, the index of a sharded model, or a directory with a model or a run, of
  /// which the latest checkpoint is used.
  std::filesystem::path from{};
  /// Only variables whose tracked names begin with this are loaded.
  std::string prefix{};
  /// The first matching rule applies.
  std::vector<Rename> rename{};
  bool convert = false;  ///< As `RestoreOptions::convert`.
};

/// The result of `warm_start`.
struct WarmStartReport {
  std::filesystem::path file{};         ///< The file that `WarmStart::from` has selected.
  std::vector<std::string> loaded{};    ///< By their tracked names.
  std::vector<std::string> missing{};   ///< Tracked under the prefix, but not in the file.
  std::vector<std::string> unused{};    ///< In the file, but not loaded.
  std::vector<std::string> warnings{};  ///< From groups.
};

/// The text that a session logs: the file, the three lists of names, and the warnings.
std::string to_string(const WarmStartReport& report);

/// Loads the variables for which a file has a tensor, and leaves the others. Throws
/// `CheckpointError`, with nothing changed, if there is none or if one is incompatible. Two tensors
/// that are renamed to one name are a `ConfigError`.
WarmStartReport warm_start(const Variables& variables, const WarmStart& options,
                           const Storage& storage = {});

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/warm_start-inl.hpp"
#endif
