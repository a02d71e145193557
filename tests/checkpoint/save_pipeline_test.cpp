#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <span>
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
#include "support/event_files.hpp"
#include "support/test_hooks.hpp"
#include "support/thread_ranks.hpp"
#include "support/training_fixture.hpp"

namespace save_pipeline_test {

/// Appends its calls, with the saved step, to a borrowed list.
class RecordingListener : public rh::CheckpointSaverListener {
 public:
  explicit RecordingListener(std::vector<std::string>& calls) : calls_(&calls) {}
  void before_restore(rh::SessionRunContext& context) override { record_call("restore", context); }
  void before_save(rh::SessionRunContext& context) override { record_call("before_save", context); }
  void after_save(rh::SessionRunContext& context, const fs::path& /*path*/) override {
    record_call("after_save", context);
  }
  void end(rh::SessionRunContext& context) override { record_call("end", context); }
  void on_error(rh::SessionRunContext& context) override { record_call("on_error", context); }

 private:
  void record_call(std::string_view method, const rh::SessionRunContext& context) {
    EXPECT_EQ(std::this_thread::get_id(), thread_id_);
    calls_->push_back(
        fmt::format("{}@{} {}", method, context.global_step(), context.saved_step().value_or(-1)));
  }

  std::vector<std::string>* calls_;
  std::thread::id thread_id_ = std::this_thread::get_id();
};

class AsyncSaveTest : public TrainingFixture {
 protected:
  /// Saves every second step on `executor`, unless `options` say otherwise.
  rh::TrainingOptions make_async(rh::TrainingOptions options) {
    options.async_save = true;
    options.storage.executor = &executor;
    if (!options.save_checkpoint) options.save_checkpoint = rh::every_steps(2);
    return apply_defaults(std::move(options));
  }

  void run_steps(rh::Session& session, int count) {
    for (int i = 0; i < count; ++i) {
      model(session.begin_step());
      session.end_step();
    }
  }

  ManualExecutor executor;
  std::vector<std::string> calls;
};

TEST_F(AsyncSaveTest, FileHoldsTheValuesOfItsOwnStep) {
  rh::Session session(make_async({}));
  run_steps(session, 3);
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0));
  executor.run_all_tasks();
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 2));

  ToyModel saved;
  rh::Saver(saved.get_variables()).restore(get_checkpoint_path(2));
  EXPECT_EQ(saved, ToyModel::train_for_steps(2));
  EXPECT_EQ(rh::CheckpointReader(get_checkpoint_path(2)).step(), 2);
  session.close();
}

TEST_F(AsyncSaveTest, WritesTheTensorsOfASynchronousSave) {
  Eigen::MatrixXf matrix = Eigen::MatrixXf::Random(700, 900);
  std::deque<std::pair<int, float>> pairs(1000, {1, 2.5F});
  std::map<std::string, std::vector<double>> table{{"a", {1, 2}}, {"b", {}}};
  std::vector<bool> flags{true, false, true};
  rh::Variables variables = model.get_variables();
  variables.track("matrix", matrix);
  variables.track("block", matrix.block(3, 5, 400, 601));
  variables.track("pairs", pairs);
  variables.track("table", table);
  variables.track("flags", flags);
  variables.track_group(
      "group", [&](rh::GroupWriter& writer) { writer.write("x", (matrix * 2).eval()); },
      [](rh::GroupReader& /*reader*/) {});
  const auto describe_file = [&](bool is_async) {
    const fs::path directory = root / (is_async ? "async" : "sync");
    rh::Session(apply_defaults({.checkpoint_dir = directory, .async_save = is_async}, variables))
        .close();
    rh::CheckpointReader reader(*rh::latest_checkpoint(directory));
    reader.verify();
    std::map<std::string, std::uint32_t> checksums;
    for (const rh::TensorEntry& entry : reader.entries()) checksums[entry.name] = entry.crc32c;
    return checksums;
  };
  EXPECT_EQ(describe_file(true), describe_file(false));

  pairs.clear();
  table.clear();
  rh::Saver(variables).restore(root / "async");
  EXPECT_EQ(pairs.size(), 1000U);
  EXPECT_THAT(table["a"], ElementsAre(1, 2));
}

TEST_F(AsyncSaveTest, FollowsATensorThatIsReallocatedBetweenSaves) {
  std::vector<float> values(3);
  rh::Variables variables;
  variables.track("values", values);
  rh::Session session(make_async({.variables = variables, .max_to_keep = 0}));
  for (const std::size_t size : {50'000U, 7U, 90'000U}) {
    values = std::vector<float>(size, static_cast<float>(size));
    run_steps(session, 2);
  }
  session.close();

  for (const auto& [step, size] : {std::pair(2, 50'000U), {4, 7U}, {6, 90'000U}}) {
    values.clear();
    rh::Saver(variables).restore(get_checkpoint_path(step));
    EXPECT_EQ(values, std::vector<float>(size, static_cast<float>(size)));
  }
}

TEST_F(AsyncSaveTest, ListenerCallsDoNotDependOnTheWorkersSpeed) {
  const std::vector<std::string> expected{
      "restore@0 -1",    "before_save@0 -1", "after_save@2 0",  "before_save@2 0", "after_save@4 2",
      "before_save@4 2", "after_save@5 4",   "before_save@5 4", "after_save@5 5",  "end@5 5"};
  for (const std::string_view worker : {"eager", "lazy", "thread"}) {
    calls.clear();
    rh::TrainingOptions options =
        make_async({.checkpoint_dir = root / worker, .listeners = {RecordingListener(calls)}});
    if (worker == "thread") options.storage.executor = nullptr;
    rh::Session session(std::move(options));
    for (int step = 0; step < 5; ++step) {
      if (worker == "eager") executor.run_all_tasks();
      run_steps(session, 1);
    }
    session.close();
    EXPECT_EQ(calls, expected) << worker;
  }
}

TEST_F(AsyncSaveTest, FailedWriteOrRemovalIsThrownAtTheNextStep) {
  for (const char* operation : {"write", "sync", "rename", "remove"}) {
    SimulatedFileSystem file_system;
    rh::Session session(make_async(
        {.checkpoint_dir = "run", .max_to_keep = 1, .storage = file_system.get_storage()}));
    run_steps(session, 2);
    file_system.inject_error(operation, EIO, "ckpt");
    executor.run_all_tasks();
    EXPECT_THAT(get_error_message<rh::IoError>([&] { run_steps(session, 1); }), HasSubstr("ckpt"))
        << operation;
    EXPECT_EQ(session.close().exit_code(), 1) << operation;
    EXPECT_THAT(list_checkpoint_steps("run", file_system.get_storage()), Contains(0));
  }
}

TEST_F(AsyncSaveTest, FailureOfTheLastSaveIsThrownByClose) {
  SimulatedFileSystem file_system;
  rh::Session session(make_async({.checkpoint_dir = "run", .storage = file_system.get_storage()}));
  run_steps(session, 1);
  file_system.inject_error("write", ENOSPC, "ckpt-00000001");
  EXPECT_THROW(session.close(), rh::IoError);
  EXPECT_EQ(session.close().exit_code(), 1);
}

TEST_F(AsyncSaveTest, NonFiniteWeightKeepsTheLastGoodFile) {
  rh::Session session(make_async({.max_to_keep = 1}));
  model.weights(1, 1) = quiet_nan;
  run_steps(session, 2);
  EXPECT_THAT(get_error_message<rh::NonFiniteError>([&] { session.close(); }),
              AllOf(HasSubstr("step 2"), HasSubstr("\"weights\" is nan at [1, 1]")));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0));
}

TEST_F(AsyncSaveTest, ExceptionFinishesThePendingSave) {
  EXPECT_THROW(train(make_async({.hooks = {crash_at(3)}, .listeners = {RecordingListener(calls)}})),
               SimulatedCrash);
  EXPECT_THAT(std::span(calls).last(2), ElementsAre("after_save@3 2", "on_error@3 2"));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 2));
}

TEST_F(AsyncSaveTest, RollbackUsesThePendingSave) {
  bool has_aborted = false;
  const auto step_fn = [&](rh::Step& step) {
    model(step);
    if (step.global_step() == 3 && !std::exchange(has_aborted, true))
      throw rh::AbortedError("a worker has left");
  };
  train(step_fn, make_async({.hooks = {stop_at(5)}}));
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("rolled back to step 2")));
  EXPECT_EQ(model, ToyModel::train_for_steps(5));
}

TEST_F(AsyncSaveTest, DestructionLeavesNoTaskAndNoPartialFile) {
  {
    rh::Session session(make_async({}));
    run_steps(session, 3);
  }
  EXPECT_THAT(executor.tasks, IsEmpty());
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("the steps after 2 were not saved")));
  for (const auto& [path, contents] : read_directory_tree(run_directory))
    EXPECT_THAT(path.string(), Not(HasSubstr("partial")));
  EXPECT_EQ(restore_model(), 2);
}

TEST_F(AsyncSaveTest, OldFileStaysUntilTheNewOneIsDurable) {
  SimulatedFileSystem file_system;
  rh::Session session(make_async({.checkpoint_dir = "run",
                                  .max_to_keep = 1,
                                  .listeners = {RecordingListener(calls)},
                                  .storage = file_system.get_storage()}));
  run_steps(session, 2);
  int operation_count = 0;
  file_system.interceptor = [&](std::string_view /*operation*/, std::string_view path) {
    if (path.contains("ckpt-00000002") && path.contains("partial")) {
      EXPECT_THAT(file_system.list_paths(), Contains("run/ckpt-00000000.safetensors"));
      EXPECT_EQ(calls.back(), "before_save@2 0");
      ++operation_count;
    }
    return std::error_code();
  };
  session.close();
  EXPECT_GT(operation_count, 3);
}

TEST_F(AsyncSaveTest, SignalSavesThePendingStepAndTheLastOne) {
  const auto step_fn = [&](rh::Step& step) {
    model(step);
    if (step.global_step() == 2) (void)std::raise(SIGTERM);
  };
  EXPECT_EQ(train(step_fn, make_async({.hooks = {rh::StopOnSignalHook()}})).exit_code(), 75);
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 2, 3));
}

/// A worker that takes ten seconds for each task, while the session's clock goes on.
TEST_F(AsyncSaveTest, TimeLimitLeavesTimeForThePendingSaveAndTheLastOne) {
  SimulatedFileSystem file_system;
  file_system.interceptor = [&](std::string_view operation, std::string_view path) {
    if (operation == "rename" && path.contains("ckpt")) clock.time += 10s;
    return std::error_code();
  };
  const auto step_fn = [&](rh::Step& /*step*/) { clock.time += 1s; };
  const rh::TimePoint deadline = clock.now() + 100s;
  const rh::Outcome outcome = train(step_fn, make_async({.checkpoint_dir = "run",
                                                         .hooks = {rh::TimeLimitHook(100s)},
                                                         .save_checkpoint = rh::every_steps(7),
                                                         .storage = file_system.get_storage()}));
  EXPECT_EQ(outcome.reason, rh::StopReason::out_of_time);
  EXPECT_LE(clock.now(), deadline);
  EXPECT_GE(clock.now(), deadline - 20s);
}

TEST_F(AsyncSaveTest, ResumesBitExactlyWithThreadsAndAMirror) {
  for (const std::int64_t last_step : {31, 60}) {
    train({.hooks = {stop_at(last_step)},
           .save_checkpoint = rh::every_steps(3),
           .save_summaries = rh::every_steps(1),
           .max_to_keep = 1,
           .listeners = {rh::MirrorListener({root / "mirror"})},
           .storage = {.thread_count = 2},
           .async_save = true});
    fs::remove_all(run_directory);
  }
  EXPECT_EQ(model, ToyModel::train_for_steps(60));
  EXPECT_EQ(read_tag_steps(root / "mirror")["loss"], make_multiples(1, 60));
  EXPECT_THAT(log.warnings, testing::Each(HasSubstr("same device")));
}

TEST_F(AsyncSaveTest, StopThatAListenerRequestsDuringARollbackHolds) {
  struct StoppingListener : rh::CheckpointSaverListener {
    void after_save(rh::SessionRunContext& context, const fs::path& /*path*/) override {
      if (context.saved_step() == 2) context.request_stop();
    }
  };
  const auto step_fn = [&](rh::Step& step) {
    if (step.global_step() == 3 && step.recoveries() == 0) throw rh::AbortedError();
  };
  EXPECT_EQ(train(step_fn, make_async({.hooks = {stop_at(9)}, .listeners = {StoppingListener()}}))
                .global_step,
            2);
}

TEST_F(AsyncSaveTest, ExecutorWithoutAThreadSavesSynchronously) {
  struct ExhaustedExecutor : rh::Executor {
    void submit_task(std::function<void()> /*task*/) override { throw std::bad_alloc(); }
  } exhausted;
  train({.hooks = {stop_at(3)},
         .listeners = {rh::MirrorListener({root / "mirror"})},
         .storage = {.executor = &exhausted},
         .async_save = true});
  EXPECT_THAT(list_checkpoint_steps(root / "mirror"), ElementsAre(0, 3));
}

TEST_F(AsyncSaveTest, SnapshotOnDeviceNeedsAsyncSave) {
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] { train({.snapshot_on_device = true}); }),
              HasSubstr("needs async_save"));
}

class AsyncRanksTest : public TrainingFixture {
 protected:
  /// Each rank has `own` of its own, which grows by its rank at each step.
  std::vector<std::string> train_ranks(
      std::int64_t last_step, const std::function<void(rh::Step&, int, ToyModel&)>& after_step) {
    const auto run_rank = [&](rh::Coordinator& coordinator) {
      ToyModel replica;
      std::int64_t own = 0;
      rh::Variables variables = replica.get_variables();
      variables.track("own", own, {.per_rank = true});
      rh::Session session({.checkpoint_dir = run_directory,
                           .variables = variables,
                           .hooks = {stop_at(last_step)},
                           .save_checkpoint = rh::every_steps(4),
                           .max_to_keep = 0,
                           .coordinator = &coordinator,
                           .log = [](rh::LogLevel, std::string_view) {},
                           .async_save = true});
      for (rh::Step& step : session.steps()) {
        replica(step);
        own += coordinator.rank();
        after_step(step, coordinator.rank(), replica);
      }
      session.close();
      EXPECT_EQ(replica, ToyModel::train_for_steps(last_step));
      EXPECT_EQ(own, last_step * coordinator.rank());
    };
    return run_on_ranks(3, run_rank);
  }
};

TEST_F(AsyncRanksTest, ResumesEveryRanksState) {
  for (const std::int64_t last_step : {9, 14})
    EXPECT_THAT(train_ranks(last_step, [](rh::Step&, int, ToyModel&) {}), testing::Each(""));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 4, 8, 9, 12, 14));
}

TEST_F(AsyncRanksTest, PublishesWithoutWaitingForTheNextSave) {
  const auto run_rank = [&](rh::Coordinator& coordinator) {
    ToyModel replica;
    rh::Session session({.checkpoint_dir = run_directory,
                         .variables = replica.get_variables(),
                         .coordinator = &coordinator,
                         .log = [](rh::LogLevel, std::string_view) {},
                         .async_save = true});
    for (rh::Step& step : session.steps()) {
      if (fs::exists(get_checkpoint_path(0)) || step.global_step() == 100'000) step.request_stop();
      std::this_thread::sleep_for(100us);
    }
    EXPECT_LT(session.close().global_step, 100'000);
  };
  EXPECT_THAT(run_on_ranks(2, run_rank), testing::Each(""));
}

TEST_F(AsyncRanksTest, DivergedReplicaIsNotPublished) {
  const auto diverge = [](rh::Step& step, int rank, ToyModel& replica) {
    if (rank == 2 && step.global_step() == 5) replica.weights(0, 0) += 1;
  };
  EXPECT_THAT(train_ranks(30, diverge),
              testing::Each(HasSubstr("\"weights\" differs between rank 2 and the chief")));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 4));
}

TEST_F(AsyncRanksTest, OneRanksFailedWriteStopsAll) {
  const auto diverge = [](rh::Step& step, int rank, ToyModel& replica) {
    if (rank == 1 && step.global_step() == 5) replica.weights(0, 0) = quiet_nan;
  };
  EXPECT_THAT(train_ranks(30, diverge), testing::Each(HasSubstr("\"weights\" is nan")));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 4));
}

TEST_F(AsyncRanksTest, ExceptionCommitsTheSaveThatEveryRankHas) {
  const auto run_rank = [&](rh::Coordinator& coordinator) {
    ToyModel replica;
    const auto step_fn = [&](rh::Step& step) {
      if (coordinator.rank() == 1 && step.global_step() == 4) throw rh::Error("bad batch");
    };
    rh::MonitoredTrainingSession(step_fn, {.checkpoint_dir = run_directory,
                                           .variables = replica.get_variables(),
                                           .save_checkpoint = rh::every_steps(4),
                                           .coordinator = &coordinator,
                                           .log = [](rh::LogLevel, std::string_view) {},
                                           .async_save = true})
        .train();
  };
  EXPECT_THAT(run_on_ranks(2, run_rank), testing::Each(HasSubstr("bad batch")));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 4));
}

TEST_F(AsyncRanksTest, RollbackDuringOneRanksCaptureDiscardsTheSave) {
  for (const bool is_async : {false, true}) {
    fs::remove_all(run_directory);
    const auto run_rank = [&](rh::Coordinator& coordinator) {
      int count = 0;
      bool has_aborted = coordinator.rank() == 0;
      rh::Variables variables;
      variables.track_group(
          "own",
          [&](rh::GroupWriter& writer) {
            if (count == 4 && !std::exchange(has_aborted, true)) throw rh::AbortedError();
            writer.write("count", count);
          },
          [&](rh::GroupReader& reader) { reader.read("count", count); }, {.per_rank = true});
      int step_count = 0;
      rh::MonitoredTrainingSession(
          [&](rh::Step& /*step*/) {
            ++count;
            ++step_count;
          },
          {.checkpoint_dir = run_directory,
           .variables = variables,
           .hooks = {stop_at(5)},
           .save_checkpoint = rh::every_steps(2),
           .max_to_keep = 1,
           .coordinator = &coordinator,
           .log = [](rh::LogLevel, std::string_view) {},
           .async_save = is_async})
          .train();
      EXPECT_EQ(count, 5);
      EXPECT_EQ(step_count, 7);
    };
    EXPECT_THAT(run_on_ranks(2, run_rank), testing::Each(""));
  }
}

}  // namespace save_pipeline_test
