#pragma once

#include <cstdint>
#include <string_view>

#include "runhook/core/containers.hpp"
#include "runhook/core/path.hpp"
#include "runhook/io/storage_client.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The event files that an earlier run has left in the directory of the current one.
class EarlierCurves {
 public:
  /// Reads runhook's event files in `directory` whose names `is_selected` accepts.
  EarlierCurves(const StorageClient& storage, Path directory,
                FunctionRef<bool(std::string_view name)> is_selected);

  /// Whether they have no point after step 0, which every start writes again.
  bool is_empty() const { return is_empty_; }
  /// Whether a new point would be drawn over one of their curves.
  bool is_overlapped_by(std::string_view tag, std::int64_t step) const;

  /// Moves them to a subdirectory, which TensorBoard shows as another run, and returns its path.
  /// Throws `ConfigError` if a file belongs to a saver and does not end in `own_suffix`.
  Path move_to_subdirectory(std::string_view own_suffix) const;

 private:
  StorageClient storage_;
  Path directory_;
  StringSet file_names_;
  StringMap<std::int64_t> last_steps_;
  bool is_empty_ = true;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/summary/earlier_curves-inl.hpp"
#endif
