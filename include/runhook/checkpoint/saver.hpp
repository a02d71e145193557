#pragma once

#include <filesystem>

#include "runhook/checkpoint/variables.hpp"
#include "runhook/io/storage.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of `Saver::restore`.
struct RestoreOptions {
  /// Allow conversions that lose precision or range: floats round, and integers saturate. Exact
  /// widening is always allowed.
  bool convert = false;
};

/// Saves and restores variables without a session.
class Saver {
 public:
  /// Copies `variables`, so it omits what is tracked later. The tracked objects must outlive it.
  explicit Saver(const Variables& variables, const Storage& storage = {})
      : variables_(variables), storage_(storage) {}

  /// Replaces `path` atomically and durably, and creates its directory if necessary. Unlike a
  /// session, it accepts NaN. With `Storage::in_place` it is not atomic. Throws `IoError` for a
  /// failed write, and `ConfigError` for a value that no restore could read back.
  void save(const std::filesystem::path& path) const;

  /// `path` is as for `WarmStart::from`. The file may be another tool's, and may hold more than is
  /// tracked. If it is damaged or incompatible, this throws `CheckpointError` and leaves the
  /// variables unchanged. Only a group's own load function can fail later. A failed read is an
  /// `IoError`.
  void restore(const std::filesystem::path& path, const RestoreOptions& options = {}) const;

 private:
  Variables variables_;
  Storage storage_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/saver-inl.hpp"
#endif
