#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstddef>
#include <mutex>
#include <new>
#include <utility>
#include <vector>

#include "runhook/core/config.hpp"

// What belongs to the whole process, and must be repaired after `fork`. It is outside the inline
// namespaces so that both compile modes share one instance.

namespace runhook::process_state {

struct SignalSlot {
  int monitor_count = 0;
  struct sigaction previous_action{};
};

struct ProcessState {
  std::mutex mutex;  ///< Guards the other members. `fork` waits for it.
  std::array<SignalSlot, NSIG> signal_slots{};
  /// Descriptors that may hold an `flock`, which a child would otherwise share.
  std::vector<int> lockable_descriptors;
  sigset_t mask_before_fork{};
  int exit_status_guard_count = 0;
  struct sigaction previous_sigchld_action{};
};

inline constinit std::array<std::atomic<unsigned>, NSIG> signal_counts{};
/// How many `fork` calls separate this process from the first that used the library.
inline constinit std::atomic<unsigned> fork_depth{0};

inline ProcessState& get_process_state();

/// Signals stay blocked until the child has the previous handlers back, so none is swallowed.
inline void prepare_fork() {
  ProcessState& state = get_process_state();
  state.mutex.lock();
  sigset_t all_signals;
  sigfillset(&all_signals);
  ::pthread_sigmask(SIG_BLOCK, &all_signals, &state.mask_before_fork);
}

inline void finish_fork() {
  ProcessState& state = get_process_state();
  const sigset_t mask = state.mask_before_fork;
  state.mutex.unlock();
  ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
}

inline void finish_fork_in_child() {
  ProcessState& state = get_process_state();
  ++fork_depth;
  for (int number = 1; number < NSIG; ++number) {
    SignalSlot& slot = state.signal_slots[static_cast<std::size_t>(number)];
    if (std::exchange(slot.monitor_count, 0) > 0)
      ::sigaction(number, &slot.previous_action, nullptr);
  }
  // The numbers stay allocated, since objects in the child may still use and close them.
  for (const int descriptor : state.lockable_descriptors) {
    const int null_device = ::open("/dev/null", O_RDWR | O_CLOEXEC);
    ::dup2(null_device, descriptor);
    ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    ::close(null_device);
  }
  state.lockable_descriptors.clear();
  finish_fork();
}

/// Never destroyed, since a static session may outlive it.
inline ProcessState& get_process_state() {
  alignas(ProcessState) static std::array<std::byte, sizeof(ProcessState)> storage;
  static ProcessState* const state = [] {
    ::pthread_atfork(prepare_fork, finish_fork, finish_fork_in_child);
    return new (storage.data()) ProcessState;
  }();
  return *state;
}

}  // namespace runhook::process_state
