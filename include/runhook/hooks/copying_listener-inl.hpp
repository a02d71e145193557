#pragma once

#include <filesystem>
#include <utility>

#include "runhook/core/path.hpp"
#include "runhook/hooks/copying_listener.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE void CopyingListener::after_restore(SessionRunContext& context) {
  copy_or_warn(context);
}

RUNHOOK_INLINE void CopyingListener::after_save(SessionRunContext& context,
                                                const std::filesystem::path& /*path*/) {
  copy_or_warn(context);
}

RUNHOOK_INLINE void CopyingListener::end(SessionRunContext& context) {
  try {
    if (has_pending_copies_) copy_pending_checkpoints(context);
  } catch (const TakeoverError&) {
    throw;
  } catch (const Error& error) {
    throw IoError(detail::format_message("the last checkpoint in {} has no copy: {}",
                                         detail::format_path(context.checkpoint_dir()),
                                         error.what()));
  }
}

RUNHOOK_INLINE void CopyingListener::copy_or_warn(SessionRunContext& context) {
  copy_or_warn([&] { copy_pending_checkpoints(context); }, false, detail::make_log_sink(context));
}

RUNHOOK_INLINE void CopyingListener::copy_or_warn(FunctionRef<void()> copy, bool is_older_step,
                                                  const LogSink& write_log) {
  const bool had_pending_copies = std::exchange(has_pending_copies_, true);
  try {
    copy();
    has_pending_copies_ = had_pending_copies && is_older_step;
  } catch (const TakeoverError&) {
    throw;
  } catch (const Error& error) {
    write_log(LogLevel::warning,
              detail::format_message("a checkpoint was not copied, and will be retried: {}",
                                     error.what()));
  }
}

}  // namespace runhook::inline RUNHOOK_ABI
