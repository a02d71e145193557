#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <utility>

#include "runhook/core/exception_handling.hpp"
#include "runhook/hooks/checkpoint_saver_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE CheckpointSaverHook::CheckpointSaverHook(CheckpointSaverOptions options)
    : options_(std::move(options)) {
  if (options_.max_to_keep < 0 || options_.keep_every < 0) {
    throw ConfigError(detail::format_message(
        "max_to_keep is {} and keep_every is {}, but neither can be negative", options_.max_to_keep,
        options_.keep_every));
  }
  if (options_.snapshot_on_device && !options_.async_save)
    throw ConfigError("snapshot_on_device needs async_save");
  if (options_.keep_best)
    best_.emplace(options_.keep_best->name, options_.keep_best->mode,
                  options_.keep_best->warm_up_steps);
  if (options_.keep_every > 0)
    options_.when = std::move(options_.when) | every_steps(options_.keep_every);
}

RUNHOOK_INLINE void CheckpointSaverHook::track(Variables& state) {
  if (best_) best_->track_state(state);
}

RUNHOOK_INLINE void CheckpointSaverHook::begin(SessionRunContext& context) {
  if (best_) best_->start_watching(context);
  notify_listeners(context, &CheckpointSaverListener::begin);
  async_options_ = {options_.snapshot_on_device};
  if (!options_.async_save || !context.is_chief()) return;
  for (CheckpointSaverListener* listener : options_.listeners) {
    if (CopyFunction copy =
            std::invoke(&CheckpointSaverListener::start_background_copies, listener))
      async_options_.copy_functions.push_back(std::move(copy));
  }
}

RUNHOOK_INLINE void CheckpointSaverHook::before_restore(SessionRunContext& context) {
  finish_pending_save(context);
  context.finish_copies();
  notify_listeners(context, &CheckpointSaverListener::before_restore);
}

RUNHOOK_INLINE void CheckpointSaverHook::after_create_session(SessionRunContext& context) {
  if (context.restored_step() && best_) {
    best_->reconcile_with_files(context);
  } else if (context.restored_step() && context.is_chief()) {
    detail::keep_former_best_steps(context, std::nullopt, std::nullopt);
  }
  update_retention(context);
  if (context.restored_step()) notify_listeners(context, &CheckpointSaverListener::after_restore);
  save_step(context);
  options_.when.restart(context);
  context.skip_until(options_.when.next(context));
}

RUNHOOK_INLINE void CheckpointSaverHook::resume_step(SessionRunContext& context) {
  update_best(context);
}

RUNHOOK_INLINE void CheckpointSaverHook::after_run(SessionRunContext& context,
                                                   const SessionRunValues& /*values*/) {
  const bool has_improved = update_best(context);
  const bool is_due = options_.when.due(context) || has_improved || context.checkpoint_requested();
  // The last step is saved in `on_stop`, to include what other hooks do there.
  if (is_due && !context.stop_requested()) {
    save_step(context);
    options_.when.restart(context);  // A slow save must not shorten the next interval.
  }
  context.skip_until(options_.when.next(context));
}

RUNHOOK_INLINE void CheckpointSaverHook::on_stop(SessionRunContext& context) {
  finish_pending_save(context);
  update_best(context);
  save_step(context);
  finish_pending_save(context);
}

RUNHOOK_INLINE void CheckpointSaverHook::end(SessionRunContext& context) {
  context.finish_copies();
  notify_all_listeners(context, &CheckpointSaverListener::end);
}

RUNHOOK_INLINE void CheckpointSaverHook::after_close(SessionRunContext& context) {
  notify_all_listeners(context, &CheckpointSaverListener::after_close);
}

RUNHOOK_INLINE void CheckpointSaverHook::on_error(SessionRunContext& context,
                                                  std::exception_ptr /*error*/) {
  detail::ExceptionCollector errors;
  errors.run_action([&] { finish_pending_save(context); });
  context.finish_copies();
  errors.run_action([&] { notify_all_listeners(context, &CheckpointSaverListener::on_error); });
  errors.rethrow_first();
}

RUNHOOK_INLINE void CheckpointSaverHook::notify_all_listeners(SessionRunContext& context,
                                                              ListenerMethod method) {
  if (!context.is_chief()) return;
  detail::ExceptionCollector errors;
  for (CheckpointSaverListener* listener : options_.listeners)
    errors.run_action([&] { (listener->*method)(context); });
  errors.rethrow_first();
}

RUNHOOK_INLINE bool CheckpointSaverHook::update_best(SessionRunContext& context) {
  if (!best_ || !best_->update_best(context)) return false;
  if (context.saved_step() == context.global_step()) update_retention(context);
  return true;
}

RUNHOOK_INLINE void CheckpointSaverHook::update_retention(SessionRunContext& context) const {
  Retention& retention = context.retention();
  retention.max_to_keep = options_.max_to_keep;
  retention.keep_every = options_.keep_every;
  retention.best_step = best_ ? best_->get_step() : std::nullopt;
}

RUNHOOK_INLINE void CheckpointSaverHook::save_step(SessionRunContext& context) {
  if (context.saved_step() == context.global_step() || detail::has_failed(context)) return;
  finish_pending_save(context);
  update_retention(context);
  notify_listeners(context, &CheckpointSaverListener::before_save);
  if (options_.async_save) return context.start_checkpoint(async_options_);
  if (const auto path = context.save_checkpoint())
    notify_listeners(context, &CheckpointSaverListener::after_save, *path);
}

RUNHOOK_INLINE void CheckpointSaverHook::finish_pending_save(SessionRunContext& context) {
  if (const auto path = context.finish_checkpoint())
    notify_listeners(context, &CheckpointSaverListener::after_save, *path);
}

}  // namespace runhook::inline RUNHOOK_ABI
