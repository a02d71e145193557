#include <atomic>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <semaphore>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>
#include "support/manual_executor.hpp"
#include "support/simulated_file_system.hpp"
#include "support/steps.hpp"

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace copy_queue_test {

/// Copies nothing, and calls `callback` on the worker instead.
class CallbackListener : public rh::BackgroundCopyingListener {
 public:
  explicit CallbackListener(rh::CopyFunction callback) : callback_(std::move(callback)) {}

 private:
  void copy_checkpoints(const rh::CopyContext& context) override { callback_(context); }

  rh::CopyFunction callback_;
};

using BackgroundCopyTest = TrainingFixture;

TEST_F(BackgroundCopyTest, SlowCopySkipsToTheNewestButKeepsTheBestAndPeriodicSteps) {
  std::binary_semaphore has_started(0);
  std::binary_semaphore may_finish(0);
  Steps copied_steps;
  const auto copy = [&](const rh::CopyContext& context) {
    if (context.step == 0) {
      has_started.release();
      may_finish.acquire();
    }
    EXPECT_TRUE(fs::exists(context.store->get_path(context.step))) << context.step;
    copied_steps.push_back(context.step);
  };
  const auto step_fn = [&](rh::Step& step) {
    if (step.global_step() == 0) has_started.acquire();
    step.report("score", std::abs(step.global_step() + 1 - 13));
  };
  const auto release_copy = [&](std::int64_t step) {
    if (step == 100) may_finish.release();
  };
  train(step_fn, {.hooks = {stop_at(100)},
                  .save_checkpoint = rh::every_steps(1),
                  .max_to_keep = 1,
                  .keep_best = rh::KeepBest{"score"},
                  .listeners = {CallbackListener(copy), AfterSaveListener(release_copy)},
                  .keep_every = 40,
                  .async_save = true});
  EXPECT_THAT(copied_steps, testing::UnorderedElementsAre(0, 13, 40, 80, 100));
}

TEST_F(BackgroundCopyTest, FileThatRotationSkippedIsRemovedByTheEnd) {
  std::binary_semaphore has_started(0);
  std::binary_semaphore may_finish(0);
  const auto copy = [&](const rh::CopyContext& context) {
    if (context.step != 1) return;
    has_started.release();
    may_finish.acquire();
  };
  const auto step_fn = [&](rh::Step& step) {
    if (step.global_step() == 1) has_started.acquire();
  };
  const auto release_copy = [&](std::int64_t step) {
    if (step == 3) may_finish.release();
  };
  train(step_fn, {.hooks = {stop_at(3)},
                  .save_checkpoint = rh::every_steps(1),
                  .max_to_keep = 1,
                  .listeners = {CallbackListener(copy), AfterSaveListener(release_copy)},
                  .async_save = true});
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(3));
}

TEST_F(BackgroundCopyTest, BacklogCountsForTheTimeLimitAndEndsWithTheNewestStepFirst) {
  /// It leaves the copies queued until they are waited for.
  struct LastInFirstOutExecutor : rh::Executor {
    void submit_task(std::function<void()> task) override { tasks.push_back(std::move(task)); }
    bool run_queued_task() override {
      const std::function<void()> task = std::move(tasks.back());
      tasks.pop_back();
      task();
      return true;
    }
    std::vector<std::function<void()>> tasks;
  } executor;
  Steps copied_steps;
  const auto copy = [&](const rh::CopyContext& context) {
    if (copied_steps.empty()) std::this_thread::sleep_for(50ms);
    copied_steps.push_back(context.step);
  };
  const auto step_fn = [&](rh::Step& step) {
    while (step.global_step() == 0 && !executor.tasks.empty()) executor.run_queued_task();
  };
  // The session's clock stands still, so only the backlog can exhaust the budget.
  const rh::Outcome outcome =
      train(step_fn, {.hooks = {stop_at(40), rh::TimeLimitHook(1s)},
                      .listeners = {CallbackListener(copy), rh::MirrorListener({root / "mirror"})},
                      .keep_every = 1,
                      .storage = {.executor = &executor},
                      .async_save = true});
  EXPECT_EQ(outcome.reason, rh::StopReason::out_of_time);
  EXPECT_EQ(copied_steps.at(1), outcome.global_step);
  EXPECT_EQ(list_checkpoint_steps(root / "mirror"), list_checkpoint_steps(run_directory));
  EXPECT_THAT(log.warnings, testing::Each(HasSubstr("same device")));
}

TEST_F(BackgroundCopyTest, FailedCopyIsAWarningOnTheCallersThreadUntilClose) {
  const auto fail = [](const rh::CopyContext& /*context*/) { throw rh::IoError("no network"); };
  rh::TrainingOptions options = apply_defaults({.hooks = {stop_at(4)},
                                                .save_checkpoint = rh::every_steps(2),
                                                .listeners = {CallbackListener(fail)},
                                                .async_save = true});
  options.log = [sink = options.log, caller = std::this_thread::get_id()](rh::LogLevel level,
                                                                          std::string_view text) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    sink(level, text);
  };
  EXPECT_THAT(get_error_message<rh::IoError>(
                  [&] { rh::MonitoredTrainingSession(model, std::move(options)).train(); }),
              AllOf(HasSubstr("has no copy"), HasSubstr("no network")));
  EXPECT_THAT(log.warnings, Contains(HasSubstr("will be retried: no network")));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 2, 4));
}

TEST_F(BackgroundCopyTest, RollbackWaitsForTheCopies) {
  std::atomic<bool> is_copying = false;
  Steps copied_steps;
  const auto copy = [&](const rh::CopyContext& context) {
    copied_steps.push_back(context.step);
    is_copying = true;
    std::this_thread::sleep_for(20ms);
    is_copying = false;
  };
  bool has_aborted = false;
  const auto step_fn = [&](rh::Step& step) {
    if (step.global_step() == 3 && !std::exchange(has_aborted, true))
      throw rh::AbortedError("a worker has left");
  };
  const auto check_idle = [&](rh::SessionRunContext& /*context*/) { EXPECT_FALSE(is_copying); };
  train(step_fn, {.hooks = {stop_at(4), rh::on_after_create_session(check_idle)},
                  .save_checkpoint = rh::every_steps(2),
                  .listeners = {CallbackListener(copy)},
                  .keep_every = 1,
                  .async_save = true});
  EXPECT_THAT(copied_steps, testing::IsSupersetOf({0, 1, 2, 3, 4}));
}

TEST_F(BackgroundCopyTest, MirrorKeepsItsOldFileUntilTheNewOneIsWhole) {
  SimulatedFileSystem file_system;
  ManualExecutor executor;
  bool has_copy = false;
  file_system.interceptor = [&](std::string_view /*operation*/, std::string_view /*path*/) {
    const std::vector<std::string> paths = file_system.list_paths();
    const bool has_file = std::ranges::any_of(paths, [](const std::string& path) {
      return path.starts_with("mirror/ckpt-") && path.ends_with(".safetensors");
    });
    EXPECT_TRUE(has_file || !has_copy);
    has_copy = has_copy || has_file;
    return std::error_code();
  };
  train({.hooks = {stop_at(6)},
         .save_checkpoint = rh::every_steps(2),
         .max_to_keep = 1,
         .listeners = {rh::MirrorListener({"mirror", file_system.get_storage()})},
         .storage = {.executor = &executor},
         .async_save = true});
  EXPECT_THAT(list_checkpoint_steps("mirror", file_system.get_storage()), ElementsAre(6));
}

#if !defined(_WIN32)
TEST_F(BackgroundCopyTest, CommandRunsOnTheLastCheckpoint) {
  fs::create_directory(root / "uploads");
  train({.hooks = {stop_at(20)},
         .save_checkpoint = rh::every_steps(1),
         .max_to_keep = 1,
         .listeners = {rh::CommandListener({.command = {"cp", "{}", (root / "uploads").string()}})},
         .async_save = true});
  EXPECT_THAT(list_checkpoint_steps(root / "uploads"), Contains(20));
  EXPECT_THAT(log.warnings, IsEmpty());
}
#endif

}  // namespace copy_queue_test
