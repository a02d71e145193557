// Tests with real child processes and signals.

#if !defined(_WIN32)

#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <exception>
#include <functional>
#include <random>
#include <thread>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/files.hpp"
#include "support/steps.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

namespace kill_test {

class KillTest : public TrainingFixture {
 protected:
  /// Runs `body` in a child process, which exits with 1 if it throws.
  static pid_t fork_child(const std::function<void()>& body) {
    const pid_t child = ::fork();
    // Returning -1 would make the caller's kill() signal every process of the user.
    if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (child > 0) return child;
    try {
      body();
      ::_exit(0);
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}\n", error.what());
      ::_exit(1);
    }
  }

  /// Returns the exit code of `child`, or the negated number of the signal that terminated it.
  static int wait_for_exit(pid_t child) {
    int status = 0;
    EXPECT_EQ(::waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
  }

  /// Trains in a child process that raises SIGINT `signal_count` times during its first step.
  int train_with_interrupts(int signal_count) {
    const auto step_fn = [signal_count](rh::Step& /*step*/) {
      for (int i = 0; i < signal_count; ++i) (void)std::raise(SIGINT);
    };
    return wait_for_exit(fork_child(
        [&] { ::_exit(train(step_fn, {.hooks = {rh::StopOnSignalHook()}}).exit_code()); }));
  }
};

TEST_F(KillTest, ResumesBitExactlyAfterRandomlyTimedKills) {
  std::mt19937 rng(1);
  for (int attempt = 0; attempt < 40; ++attempt) {
    const pid_t child = fork_child([&] {
      train({.save_checkpoint = rh::every_steps(20),
             .save_summaries = rh::every_steps(1),
             .max_to_keep = 1});
    });
    std::this_thread::sleep_for(std::chrono::microseconds(rng() % 40'000));
    ::kill(child, SIGKILL);
    ASSERT_EQ(wait_for_exit(child), -SIGKILL);
  }
  const std::int64_t last_step =
      train({.hooks = {rh::StopAtStepHook({.num_steps = 5})}, .save_summaries = rh::every_steps(1)})
          .global_step;
  EXPECT_EQ(model, ToyModel::train_for_steps(last_step));
  EXPECT_EQ(read_tag_steps(run_directory)["loss"], make_multiples(1, last_step));
  EXPECT_THAT(log.warnings, IsEmpty());
}

TEST_F(KillTest, FirstInterruptSavesBeforeExit) {
  EXPECT_EQ(train_with_interrupts(1), 75);
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 1));
}

TEST_F(KillTest, SecondInterruptTerminatesImmediately) {
  EXPECT_EQ(train_with_interrupts(2), -SIGINT);
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0));
}

TEST_F(KillTest, ForkedWorkerHoldsNoLockAfterParentIsKilled) {
  std::array<int, 2> pipe_ends{};
  ASSERT_EQ(::pipe(pipe_ends.data()), 0);
  const auto fork_then_die = [&](rh::Step& /*step*/) {
    fork_child([&] {
      char byte = 0;
      ::close(pipe_ends[1]);
      ::_exit(static_cast<int>(::read(pipe_ends[0], &byte, 1)));  // Until the test closes the pipe.
    });
    std::this_thread::sleep_for(50ms);
    (void)std::raise(SIGKILL);
  };
  ASSERT_EQ(wait_for_exit(fork_child([&] { train(fork_then_die, {}); })), -SIGKILL);
  EXPECT_NO_THROW(restore_model());
  for (const int descriptor : pipe_ends) ::close(descriptor);
}

TEST_F(KillTest, ForkedWorkerHasPreviousSignalHandler) {
  const auto step_fn = [](rh::Step& /*step*/) {
    EXPECT_EQ(wait_for_exit(fork_child([] { (void)std::raise(SIGTERM); })), -SIGTERM);
  };
  EXPECT_EQ(train(step_fn, {.hooks = {stop_at(1), rh::StopOnSignalHook()}}).exit_code(), 0);
}

TEST_F(KillTest, ForkedWorkerThatUnwindsThroughSessionWritesNothing) {
  const pid_t parent = ::getpid();
  const auto step_fn = [&](rh::Step& step) {
    model(step);
    if (step.global_step() != 2) return;
    const DirectoryTree tree = read_directory_tree(root);
    const pid_t child = ::fork();
    if (child == 0) throw SimulatedCrash();
    EXPECT_EQ(wait_for_exit(child), 0);
    EXPECT_EQ(read_directory_tree(root), tree);
  };
  try {
    train(step_fn, {.hooks = {stop_at(5), rh::CsvLogHook("loss", rh::every_steps(1))},
                    .save_summaries = rh::every_steps(1)});
  } catch (const SimulatedCrash&) {
    ::_exit(::getpid() != parent && log.warnings.empty() ? 0 : 1);
  }
}

TEST_F(KillTest, ForkedWorkerCannotCloseSession) {
  rh::Session session(apply_defaults({}));
  const auto close_session = [&] {
    try {
      session.close();
    } catch (const rh::ConfigError&) {
      ::_exit(3);
    }
  };
  EXPECT_EQ(wait_for_exit(fork_child(close_session)), 3);
  session.close();
}

TEST_F(KillTest, WriteToBrokenPipeStopsAfterSave) {
  const auto write_to_broken_pipe = [](rh::Step& step) {
    std::array<int, 2> pipe_ends{};
    if (step.global_step() != 2 || ::pipe(pipe_ends.data()) != 0) return;
    ::close(pipe_ends[0]);
    EXPECT_EQ(::write(pipe_ends[1], "x", 1), -1);
  };
  const auto run_job = [&] {
    (void)std::signal(SIGPIPE, SIG_DFL);
    ::_exit(train(write_to_broken_pipe, {.hooks = {rh::StopOnSignalHook()}}).exit_code());
  };
  EXPECT_EQ(wait_for_exit(fork_child(run_job)), 75);
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 3));
}

TEST_F(KillTest, LogOnClosedStandardStreamsCorruptsNoFile) {
  const auto run_job = [&] {
    for (const int descriptor : {0, 1, 2}) ::close(descriptor);
    rh::MonitoredTrainingSession(
        model, {.checkpoint_dir = run_directory,
                .variables = model.get_variables(),
                .hooks = {stop_at(9), rh::LoggingTensorHook("loss", rh::every_steps(1))}})
        .train();
  };
  ASSERT_EQ(wait_for_exit(fork_child(run_job)), 0);
  for (const auto& [path, contents] : read_directory_tree(run_directory))
    EXPECT_THAT(contents, Not(HasSubstr("loss = "))) << path;
}

TEST_F(KillTest, ChangeOfWorkingDirectoryAffectsNoOutput) {
  const auto run_job = [&] {
    (void)std::signal(SIGCHLD, SIG_IGN);
    for (const char* name : {"data", "uploads"}) fs::create_directory(root / name);
    fs::current_path(root);
    const auto step_fn = [&](rh::Step& step) {
      fs::current_path(root / "data");
      step.summaries("late").scalar("x", 1, step.global_step() + 1);
    };
    train(step_fn, {.checkpoint_dir = "run",
                    .hooks = {stop_at(2), rh::ProfilerHook()},
                    .listeners = {rh::MirrorListener({"mirror"}),
                                  rh::CommandListener({.command = {"cp", "{}", "uploads/"}})}});
  };
  ASSERT_EQ(wait_for_exit(fork_child(run_job)), 0);
  EXPECT_TRUE(fs::is_empty(root / "data"));
  for (const char* name : {"run", "mirror", "uploads"})
    EXPECT_THAT(list_checkpoint_steps(root / name), ElementsAre(0, 2)) << name;
}

TEST_F(KillTest, ForkWhileWorkersRunDeadlocksNeitherProcess) {
  const pid_t parent = ::getpid();
  const auto step_fn = [&](rh::Step& step) {
    model(step);
    const pid_t child = ::fork();
    if (child == 0) throw SimulatedCrash();  // It destroys its copy of the session.
    EXPECT_EQ(wait_for_exit(child), 0);
  };
  try {
    train(step_fn, {.hooks = {stop_at(30)},
                    .save_checkpoint = rh::every_steps(1),
                    .listeners = {rh::MirrorListener({root / "mirror"})},
                    .async_save = true});
  } catch (const SimulatedCrash&) {
    ::_exit(::getpid() != parent ? 0 : 1);
  }
  for (const char* name : {"run", "mirror"})
    EXPECT_THAT(list_checkpoint_steps(root / name), Contains(30)) << name;
}

TEST_F(KillTest, HandlerOfSigchldDoesNotTakeTheStatusOfABackgroundCommand) {
  const auto run_job = [&] {
    (void)std::signal(SIGCHLD, [](int /*number*/) {
      while (::waitpid(-1, nullptr, WNOHANG) > 0) {
      }
    });
    train({.hooks = {stop_at(9)},
           .listeners = {rh::CommandListener({.command = {"true"}})},
           .keep_every = 1,
           .async_save = true});
    ::_exit(log.warnings.empty() ? 0 : 1);
  };
  EXPECT_EQ(wait_for_exit(fork_child(run_job)), 0);
}

#if defined(__linux__)
TEST_F(KillTest, RcloneEndsWithAJobThatIsKilledWhileStartingIt) {
  const fs::path program = root / "rclone";
  write_file(program, "#!/bin/sh\nexec sleep 20\n");
  fs::permissions(program, fs::perms::owner_all);
  std::mt19937 rng(1);
  for (int attempt = 0; attempt < 200; ++attempt) {
    std::array<int, 2> ends{};  // The program inherits the write end.
    ASSERT_EQ(::pipe(ends.data()), 0);
    const pid_t child = fork_child([&] {
      if (::write(ends[1], "x", 1) == 1)
        rh::RcloneStore({.remote = "test:bucket", .program = program.string()}).list_objects();
    });
    ::close(ends[1]);
    char byte = 0;
    EXPECT_EQ(::read(ends[0], &byte, 1), 1);
    std::this_thread::sleep_for(std::chrono::microseconds(rng() % 1500));
    ::kill(child, SIGKILL);
    EXPECT_EQ(wait_for_exit(child), -SIGKILL);
    pollfd status{.fd = ends[0], .events = POLLIN, .revents = 0};
    ASSERT_EQ(::poll(&status, 1, 10'000), 1) << "attempt " << attempt;
    ::close(ends[0]);
  }
}

TEST_F(KillTest, ThreadsExistOnlyOnRequestAndEndWithTheSession) {
  const auto count_threads = [] {
    return std::distance(fs::directory_iterator("/proc/self/task"), {});
  };
  const auto initial_count = count_threads();
  const auto check_count = [&](std::int64_t /*step*/) {
    EXPECT_EQ(count_threads(), initial_count);
  };
  train({.hooks = {stop_at(2)}, .listeners = {AfterSaveListener(check_count)}});
  train({.hooks = {stop_at(9)},
         .save_checkpoint = rh::every_steps(1),
         .listeners = {rh::MirrorListener({root / "mirror"})},
         .async_save = true});
  std::this_thread::sleep_for(20ms);  // The kernel lists a thread briefly after it is joined.
  check_count(9);
}
#endif

}  // namespace kill_test

#endif
