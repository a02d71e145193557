#pragma once

#include <filesystem>
#include <memory>

#include "runhook/hooks/background_copying_listener.hpp"
#include "runhook/io/object_store.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {
class Mirror;
}

/// The options of a `MirrorListener`.
struct MirrorOptions {
  /// It is created if it is absent at a restore. It must differ from `checkpoint_dir`.
  std::filesystem::path directory{};
  /// How the mirror is written. Buckets need `.in_place = true`.
  Storage storage{};
  /// Shared. It replaces `directory` and `storage`, as an `RcloneStore` does.
  std::shared_ptr<ObjectStore> store{};
};

/// Keeps a second directory or an object store equal to the run: its checkpoints, verified
/// and rotated alike, its event files and its CSV logs. A restore uses the newest valid checkpoint
/// of either directory. A mirror of another run is a `ConfigError`.
class MirrorListener : public BackgroundCopyingListener {
 public:
  /// Throws `ConfigError` unless exactly one of `directory` and `store` is set.
  explicit MirrorListener(MirrorOptions options);
  ///@{
  /// For moving it into a `ListenerList`.
  MirrorListener(MirrorListener&&) noexcept;
  MirrorListener& operator=(MirrorListener&&) noexcept;
  ///@}
  RUNHOOK_INLINE ~MirrorListener() override;

  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void before_restore(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_close(SessionRunContext& context) override;
  RUNHOOK_INLINE void on_error(SessionRunContext& context) override;

 private:
  RUNHOOK_INLINE void copy_checkpoints(const CopyContext& context) override;

  MirrorOptions options_;
  std::unique_ptr<detail::Mirror> mirror_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/mirror_listener-inl.hpp"
#endif
