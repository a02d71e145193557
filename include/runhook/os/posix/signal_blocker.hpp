#pragma once

#include <pthread.h>

#include <csignal>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail::os {

/// Blocks one signal, or all, in the calling thread for its lifetime.
class SignalBlocker {
 public:
  SignalBlocker() {
    sigfillset(&blocked_);
    ::pthread_sigmask(SIG_BLOCK, &blocked_, &previous_mask_);
  }
  explicit SignalBlocker(int number) : number_(number) {
    sigemptyset(&blocked_);
    sigaddset(&blocked_, number);
    ::pthread_sigmask(SIG_BLOCK, &blocked_, &previous_mask_);
  }
  SignalBlocker(const SignalBlocker&) = delete;
  SignalBlocker& operator=(const SignalBlocker&) = delete;
  ~SignalBlocker() { ::pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr); }

  /// Consumes the one signal if it arrived only because it was blocked here.
  void discard_pending_signal() const {
    sigset_t pending;
    ::sigpending(&pending);
    int received = 0;
    if (sigismember(&pending, number_) == 1 && sigismember(&previous_mask_, number_) == 0)
      ::sigwait(&blocked_, &received);
  }

 private:
  int number_ = 0;
  sigset_t blocked_{};
  sigset_t previous_mask_{};
};

}  // namespace runhook::inline RUNHOOK_ABI::detail::os
