#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>

#include "runhook/hooks/checkpoint_saver_listener.hpp"
#include "runhook/hooks/detail/best_keeper.hpp"
#include "runhook/hooks/mode.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// A reported number by which checkpoints are ranked. Under a coordinator, its mean over the ranks.
/// `best_checkpoint` returns the best file.
struct KeepBest {
  std::string name{};     ///< It must have one source, such as "eval/loss" or "train/loss".
  Mode mode = Mode::min;  ///< Whether a lower or a higher score is better.
  /// Reports up to this step are ignored.
  std::int64_t warm_up_steps = 0;
};

/// The options of a `CheckpointSaverHook`.
struct CheckpointSaverOptions {
  Trigger when = every(std::chrono::minutes(10));  ///< Its timer restarts after each save.
  /// The number of newest checkpoints that rotation keeps. 0 keeps all.
  std::int64_t max_to_keep = 5;
  /// Saves at each improvement, and keeps that file beyond `max_to_keep`.
  std::optional<KeepBest> keep_best{};
  /// Saves at each multiple of this step, and keeps those files beyond `max_to_keep`. 0 for none.
  std::int64_t keep_every = 0;
  ListenerList listeners{};  ///< Called around each save, in this order, and only on the chief.
  /// Training waits only until the state is copied. A worker thread writes it, and another copies
  /// it to mirrors. This takes the memory of one snapshot. A failed write is thrown at the next
  /// step boundary, or by `close()`.
  bool async_save = false;
  /// With `async_save`, a device's tensors are copied within its own memory, which takes their size
  /// again.
  bool snapshot_on_device = false;
};

/// Decides when to save and what to keep. It saves step 0 of a new run, the steps that are due or
/// requested, and the last step. It never saves a step twice. After a save, it warns if the disk
/// cannot hold what its options will keep.
class CheckpointSaverHook : public SessionRunHook {
 public:
  /// Throws `ConfigError` for a negative count, a `keep_best` without a name, or
  /// `snapshot_on_device` without `async_save`.
  explicit CheckpointSaverHook(CheckpointSaverOptions options = {});

  Place place() const final { return Place::saver; }
  RUNHOOK_INLINE void track(Variables& state) override;
  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void before_restore(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;
  RUNHOOK_INLINE void resume_step(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_run(SessionRunContext& context,
                                const SessionRunValues& values) override;
  RUNHOOK_INLINE void on_stop(SessionRunContext& context) override;
  RUNHOOK_INLINE void end(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_close(SessionRunContext& context) override;
  RUNHOOK_INLINE void on_error(SessionRunContext& context, std::exception_ptr error) override;

 private:
  using ListenerMethod = void (CheckpointSaverListener::*)(SessionRunContext&);

  template <class Method, class... Args>
  void notify_listeners(SessionRunContext& context, Method method, const Args&... args) {
    if (!context.is_chief()) return;
    for (CheckpointSaverListener* listener : options_.listeners)
      (listener->*method)(context, args...);
  }
  /// Calls every listener even if one throws, and then rethrows the first exception.
  void notify_all_listeners(SessionRunContext& context, ListenerMethod method);
  bool update_best(SessionRunContext& context);
  void update_retention(SessionRunContext& context) const;
  void save_step(SessionRunContext& context);
  void finish_pending_save(SessionRunContext& context);

  CheckpointSaverOptions options_;
  AsyncSaveOptions async_options_;
  std::optional<detail::BestKeeper> best_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/checkpoint_saver_hook-inl.hpp"
#endif
