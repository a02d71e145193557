#pragma once

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <vector>

#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/os/host.hpp"
#include "runhook/os/posix/error.hpp"
#include "runhook/os/posix/process_state.hpp"
#include "runhook/os/posix/signal_blocker.hpp"
#include "runhook/os/process.hpp"
#include "runhook/os/process_streams.hpp"

#if defined(__APPLE__)
#include <crt_externs.h>
#endif

namespace runhook::inline RUNHOOK_ABI {

namespace detail::os {

/// While SIGCHLD is ignored, the kernel discards the exit status of every child, and a handler on
/// any thread may take it. This restores the default action for its lifetime.
class ExitStatusGuard {
 public:
  ExitStatusGuard() {
    const std::scoped_lock lock(state_.mutex);
    struct sigaction action{};
    ::sigaction(SIGCHLD, nullptr, &action);
    is_active_ = action.sa_handler != SIG_DFL || (action.sa_flags & SA_NOCLDWAIT) != 0 ||
                 state_.exit_status_guard_count > 0;
    if (!is_active_ || state_.exit_status_guard_count++ > 0) return;
    action = {};
    action.sa_handler = SIG_DFL;
    ::sigaction(SIGCHLD, &action, &state_.previous_sigchld_action);
  }
  ExitStatusGuard(const ExitStatusGuard&) = delete;
  ExitStatusGuard& operator=(const ExitStatusGuard&) = delete;

  ~ExitStatusGuard() {
    const std::scoped_lock lock(state_.mutex);
    if (!is_active_ || --state_.exit_status_guard_count > 0) return;
    ::sigaction(SIGCHLD, &state_.previous_sigchld_action, nullptr);
    // The program's own children may have exited meanwhile.
    const struct sigaction& action = state_.previous_sigchld_action;
    if (action.sa_handler != SIG_IGN && (action.sa_flags & SA_NOCLDWAIT) == 0) {
      ::kill(::getpid(), SIGCHLD);
      return;
    }
    while (::waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  }

 private:
  process_state::ProcessState& state_ = process_state::get_process_state();
  bool is_active_ = false;
};

/// Starts a program in the process group `group`, or if that is 0 in its own, so that its children
/// can be killed with it. `descriptors`, if there are any, become its 0, 1, 2 and so on, and must
/// be above those.
inline pid_t spawn_process(std::vector<std::string> command,
                           const std::filesystem::path& working_directory,
                           std::span<const int> descriptors, pid_t group = 0) {
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
#if defined(__APPLE__)
  char** const environment = *_NSGetEnviron();
#else
  char** const environment = environ;
#endif
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_t actions;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  ::posix_spawnattr_setpgroup(&attributes, group);
  ::posix_spawn_file_actions_init(&actions);
  if (!working_directory.empty())
    ::posix_spawn_file_actions_addchdir_np(&actions, working_directory.c_str());
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    // Output to a closed or broken stream would fail the program, or corrupt a file that it opens.
    pollfd status{.fd = stream, .events = 0, .revents = 0};
    if (::poll(&status, 1, 0) > 0)
      ::posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_WRONLY, 0);
  }
  for (std::size_t i = 0; i < descriptors.size(); ++i)
    ::posix_spawn_file_actions_adddup2(&actions, descriptors[i], static_cast<int>(i));
  pid_t process = 0;
  const int error =
      ::posix_spawnp(&process, arguments[0], &actions, &attributes, arguments.data(), environment);
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0)
    throw IoError("cannot run " + quote_json(command[0]), {error, std::generic_category()});
  return process;
}

inline void reap_process(pid_t process) {
  while (::waitpid(process, nullptr, 0) < 0 && errno == EINTR) {
  }
}

/// Returns as `run_process` does.
inline std::optional<int> wait_for_process(pid_t process, const std::string& name, Duration timeout,
                                           pid_t group = 0) {
  Clock& clock = system_clock();
  const TimePoint start_time = clock.now();
  int status = 0;
  while (true) {
    const pid_t result = ::waitpid(process, &status, WNOHANG);
    if (result == process) return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (const std::error_code error = get_error_if(result < 0))
      throw IoError("cannot wait for " + quote_json(name), error);
    const Duration elapsed = clock.now() - start_time;
    if (elapsed >= timeout) break;
    clock.sleep_for(std::clamp<Duration>(elapsed / 32, std::chrono::microseconds(100),
                                         std::chrono::milliseconds(50)));
  }
  ::kill(group != 0 ? -group : -process, SIGKILL);
  reap_process(process);
  return std::nullopt;
}

/// Descriptors that no program inherits by accident, and that are above any that one is given.
struct DescriptorList {
  DescriptorList() = default;
  DescriptorList(const DescriptorList&) = delete;
  DescriptorList& operator=(const DescriptorList&) = delete;
  ~DescriptorList() {
    for (const int descriptor : values) ::close(descriptor);
  }

  void add_duplicate(int descriptor) {
    const int duplicate = ::fcntl(descriptor, F_DUPFD_CLOEXEC, 10);
    if (duplicate < 0) throw IoError("cannot open a stream for a program", get_error_if(true));
    values.push_back(duplicate);
  }

  std::vector<int> values;
};

#if defined(__linux__)
/// A process group that the kernel kills when this process ends, through a pipe whose write end
/// then closes. It exists before its program starts, so no moment is left unguarded.
class DependentGroup {
 public:
  DependentGroup() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0)
      throw IoError("cannot create a pipe", get_error_if(true));
    pipe_.values.assign(ends.begin(), ends.end());
    leader_ = create_leader();
    ::fcntl(ends[0], F_SETOWN, -leader_);
    ::fcntl(ends[0], F_SETSIG, SIGKILL);
    ::fcntl(ends[0], F_SETFL, O_ASYNC);
  }
  DependentGroup(const DependentGroup&) = delete;
  DependentGroup& operator=(const DependentGroup&) = delete;
  ~DependentGroup() { reap_process(leader_); }

  pid_t get_id() const { return leader_; }
  /// A member must keep it open.
  int get_descriptor() const { return pipe_.values[0]; }

 private:
  /// The leader exits at once, and keeps its group in existence until it is waited for.
  [[gnu::noinline]] static pid_t create_leader() {
    const SignalBlocker blocker;  // The child shares this memory.
    // NOLINTNEXTLINE(bugprone-unsafe-functions): `fork` would copy the page tables of a large job.
    const pid_t leader = ::vfork();
    if (leader == 0) ::_exit(::setpgid(0, 0));
    if (leader < 0) throw IoError("cannot create a process group", get_error_if(true));
    ::setpgid(leader, leader);  // For emulators and sanitizers, which do not wait for the child.
    return leader;
  }

  DescriptorList pipe_;
  pid_t leader_ = 0;
};
#endif

RUNHOOK_INLINE ProcessResult capture_process(const std::vector<std::string>& command,
                                             Duration timeout, std::string_view input) {
  ProcessStreams streams(input);
  DescriptorList descriptors;
  for (int i = 0; i < 3; ++i) descriptors.add_duplicate(::fileno(streams.get_file(i)));
  const ExitStatusGuard guard;
#if defined(__linux__)
  const DependentGroup dependent_group;
  descriptors.add_duplicate(dependent_group.get_descriptor());
  const pid_t group = dependent_group.get_id();
#else
  const pid_t group = 0;
#endif
  const pid_t process = spawn_process(command, {}, descriptors.values, group);
  return streams.collect_result(wait_for_process(process, command[0], timeout, group));
}

}  // namespace detail::os

RUNHOOK_INLINE std::optional<int> run_process(const std::vector<std::string>& command,
                                              Duration timeout,
                                              const std::filesystem::path& working_directory) {
  using namespace detail::os;
  if (command.empty()) throw ConfigError("run_process requires a command that is not empty");
  const ExitStatusGuard guard;
  return wait_for_process(spawn_process(command, working_directory, {}), command[0], timeout);
}

}  // namespace runhook::inline RUNHOOK_ABI
