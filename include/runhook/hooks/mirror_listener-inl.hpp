#pragma once

#include <memory>
#include <utility>

#include "runhook/core/path.hpp"
#include "runhook/hooks/detail/mirror.hpp"
#include "runhook/hooks/mirror_listener.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE MirrorListener::MirrorListener(MirrorOptions options)
    : options_(std::move(options)) {
  if (options_.directory.empty() == !options_.store)
    throw ConfigError("MirrorListener needs a directory or a store, and not both");
}

RUNHOOK_INLINE MirrorListener::MirrorListener(MirrorListener&&) noexcept = default;
RUNHOOK_INLINE MirrorListener& MirrorListener::operator=(MirrorListener&&) noexcept = default;
RUNHOOK_INLINE MirrorListener::~MirrorListener() = default;

RUNHOOK_INLINE void MirrorListener::begin(SessionRunContext& context) {
  BackgroundCopyingListener::begin(context);
  if (options_.store) {
    mirror_ = std::make_unique<detail::Mirror>(options_.store);
    return;
  }
  const detail::Path directory =
      StorageClient(options_.storage).get_absolute_path(options_.directory);
  if (detail::is_same_directory(directory, context.checkpoint_dir()))
    throw ConfigError(detail::format_message("the mirror {} is the checkpoint directory itself",
                                             detail::format_path(directory)));
  mirror_ = std::make_unique<detail::Mirror>(directory, options_.storage);
}

RUNHOOK_INLINE void MirrorListener::before_restore(SessionRunContext& context) {
  mirror_->fetch_checkpoints(context);
}

RUNHOOK_INLINE void MirrorListener::after_close(SessionRunContext& context) {
  try {
    std::exchange(mirror_, nullptr)->copy_final_state(context);
  } catch (const IoError& error) {
    context.warn("the mirror has the last checkpoint, but not what was written after it: {}",
                 error.what());
  }
}

RUNHOOK_INLINE void MirrorListener::on_error(SessionRunContext& /*context*/) {
  if (const auto mirror = std::move(mirror_)) mirror->undo_claim();
}

RUNHOOK_INLINE void MirrorListener::copy_checkpoints(const CopyContext& context) {
  mirror_->copy_checkpoints(context);
}

}  // namespace runhook::inline RUNHOOK_ABI
