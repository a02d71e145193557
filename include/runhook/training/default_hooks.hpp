#pragma once

#include "runhook/training/training_options.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Given a directory, adds a checkpoint saver, a summary saver and a step counter, each unless the
/// hooks have one or its trigger is `never()`. Returns `options`.
TrainingOptions& add_default_hooks(TrainingOptions& options);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/training/default_hooks-inl.hpp"
#endif
