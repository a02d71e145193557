#pragma once

#include <filesystem>

#include "runhook/hooks/background_copying_listener.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE CopyFunction BackgroundCopyingListener::start_background_copies() {
  is_in_background_ = true;
  return [this](const CopyContext& context) {
    copy_or_warn([&] { copy_checkpoints(context); }, !context.is_newest, context.write_log);
  };
}

RUNHOOK_INLINE void BackgroundCopyingListener::after_save(SessionRunContext& context,
                                                          const std::filesystem::path& path) {
  if (!is_in_background_) CopyingListener::after_save(context, path);
}

RUNHOOK_INLINE void BackgroundCopyingListener::copy_pending_checkpoints(
    SessionRunContext& context) {
  copy_checkpoints(make_copy_context(context));
}

RUNHOOK_INLINE CopyContext make_copy_context(SessionRunContext& context) {
  return {&context.checkpoint_store(), context.saved_step().value_or(0), context.retention(),
          context.summary_dir(), detail::make_log_sink(context)};
}

}  // namespace runhook::inline RUNHOOK_ABI
