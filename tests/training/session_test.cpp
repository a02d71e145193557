#include <cstdint>
#include <iterator>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/simulated_file_system.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

namespace session_test {

static_assert(std::input_iterator<rh::Session::StepIterator>);

class SessionTest : public TrainingFixture {
 protected:
  /// Resets `model`, as a restart would. The session saves every 10 steps.
  rh::Session create_session(rh::HookList hooks = {stop_at(25)}) {
    model = ToyModel();
    return rh::Session(apply_defaults(
        {.hooks = std::move(hooks), .save_checkpoint = rh::every_steps(10), .max_to_keep = 0}));
  }

  rh::Outcome train_with_range_for() {
    rh::Session session = create_session();
    for (rh::Step& step : session.steps()) model(step);
    return session.close();
  }

  /// Leaves the loop by `break` in step 13, after the update.
  void run_until_break(rh::Session& session) {
    for (rh::Step& step : session.steps()) {
      model(step);
      if (step.global_step() == 12) break;
    }
  }

  /// Throws `AbortedError` from the `before_run` of step 13, once.
  static rh::LambdaHook roll_back_before_step_13() {
    return rh::on_before_run(rh::every_steps(13), [](rh::SessionRunContext& context) {
      if (context.recoveries() == 0) throw rh::AbortedError();
    });
  }

  static rh::LambdaHook stop_after_rollback() {
    return rh::on_after_create_session([](rh::SessionRunContext& context) {
      if (context.recoveries() > 0) context.request_stop(rh::StopReason::preempted);
    });
  }

  void expect_consistent_checkpoints() {
    for (const rh::Checkpoint& checkpoint : rh::list_checkpoints(run_directory)) {
      ToyModel restored;
      rh::Saver(restored.get_variables()).restore(checkpoint.path);
      EXPECT_EQ(restored, ToyModel::train_for_steps(checkpoint.step)) << checkpoint.path;
    }
  }

  fs::path incomplete_path = run_directory / "incomplete-ckpt-00000013.safetensors";
};

TEST_F(SessionTest, RangeForTrainsToLastStep) {
  EXPECT_EQ(train_with_range_for(), (rh::Outcome{rh::StopReason::finished, 25}));
  EXPECT_EQ(model, ToyModel::train_for_steps(25));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 10, 20, 25));
  EXPECT_THAT(read_tag_steps(run_directory)["loss"], ElementsAre(1, 25));
}

TEST_F(SessionTest, FinishedRunHasNoSteps) {
  train_with_range_for();
  rh::Session session = create_session();
  EXPECT_TRUE(session.steps().begin() == session.steps().end());
  EXPECT_EQ(session.close(), (rh::Outcome{rh::StopReason::finished, 25}));
}

TEST_F(SessionTest, AllLoopFormsGiveSameBitsAndHookCalls) {
  std::vector<std::string> calls;
  const auto create_hooks = [&] {
    return rh::HookList{stop_at(25), RecordingHook(calls, "hook"),
                        rh::FeedFnHook("learning_rate", rh::cosine_decay(1, 25))};
  };
  train({.hooks = create_hooks(), .save_checkpoint = rh::every_steps(10)});
  const ToyModel expected_model = model;
  const std::vector<std::string> expected_calls = std::exchange(calls, {});

  run_directory = root / "range_for";
  rh::Session range_session = create_session(create_hooks());
  for (rh::Step& step : range_session.steps()) model(step);
  range_session.close();
  EXPECT_EQ(model, expected_model);
  EXPECT_EQ(std::exchange(calls, {}), expected_calls);

  run_directory = root / "callback";
  rh::Session callback_session = create_session(create_hooks());
  while (!callback_session.should_stop()) {
    model(callback_session.begin_step());
    EXPECT_TRUE(callback_session.end_step());
  }
  callback_session.close();
  EXPECT_EQ(model, expected_model);
  EXPECT_EQ(calls, expected_calls);
}

TEST_F(SessionTest, BreakFailsWithoutCommittingStep) {
  rh::Session session = create_session();
  run_until_break(session);
  EXPECT_EQ(session.close(), (rh::Outcome{rh::StopReason::failed, 12}));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 10));
}

TEST_F(SessionTest, BreakKeepsVariablesInFileThatWarningNames) {
  rh::Session session = create_session();
  run_until_break(session);
  session.close();
  EXPECT_THAT(log.warnings, ElementsAre(AllOf(HasSubstr(incomplete_path.string()),
                                              HasSubstr("step.request_stop()"))));
  ToyModel restored;
  rh::Saver(restored.get_variables()).restore(incomplete_path);
  EXPECT_EQ(restored, ToyModel::train_for_steps(13));
}

TEST_F(SessionTest, BreakCallsOnErrorInsteadOfEnd) {
  std::vector<std::string> calls;
  rh::Session session = create_session({RecordingHook(calls, "hook")});
  run_until_break(session);
  calls.clear();
  session.close();
  EXPECT_THAT(calls, ElementsAre("hook.on_error"));
}

TEST_F(SessionTest, BreakOnFullDiskStillReturnsFailure) {
  SimulatedFileSystem file_system;
  rh::Session session(
      apply_defaults({.checkpoint_dir = "run", .storage = file_system.get_storage()}));
  run_until_break(session);
  file_system.inject_error("write", ENOSPC, "incomplete");
  EXPECT_EQ(session.close().reason, rh::StopReason::failed);
  EXPECT_THAT(log.warnings, Contains(HasSubstr("No space left")));
}

TEST_F(SessionTest, RejectsSecondLoopAfterBreak) {
  rh::Session session = create_session();
  run_until_break(session);
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] { run_until_break(session); }),
              HasSubstr("step 13 is in progress"));
  session.close();
}

TEST_F(SessionTest, CloseInsideLoopEndsLoop) {
  rh::Session session = create_session();
  for (rh::Step& step : session.steps()) {
    model(step);
    if (step.global_step() == 12) session.close();
  }
  EXPECT_EQ(session.close(), (rh::Outcome{rh::StopReason::failed, 12}));
}

TEST_F(SessionTest, NoExitFromLoopCommitsInconsistentCheckpoint) {
  enum Exit { break_statement, stop_then_break, caught_exception, uncaught_exception, exit_count };
  std::mt19937 random(1);
  for (int trial = 0; trial < 40; ++trial) {
    const auto exit = static_cast<Exit>(trial % exit_count);
    const std::int64_t exit_step = std::uniform_int_distribution(0, 24)(random);
    const bool updates_first = random() % 2 == 0;
    run_directory = root / std::to_string(trial);
    const auto run_loop = [&](rh::Session& session) {
      for (rh::Step& step : session.steps()) {
        if (updates_first || step.global_step() != exit_step) model(step);
        if (step.global_step() != exit_step) continue;
        step.request_checkpoint();
        if (exit == stop_then_break) step.request_stop();
        if (exit < caught_exception) break;
        throw std::runtime_error("bad batch");
      }
    };
    try {
      rh::Session session = create_session();
      try {
        run_loop(session);
      } catch (const std::runtime_error&) {
        if (exit == uncaught_exception) throw;
      }
      EXPECT_EQ(session.close(), (rh::Outcome{rh::StopReason::failed, exit_step}));
    } catch (const std::runtime_error& error) {
      EXPECT_STREQ(error.what(), "bad batch");
    }
    expect_consistent_checkpoints();
    train_with_range_for();
    ASSERT_EQ(model, ToyModel::train_for_steps(25)) << "trial " << trial;
  }
}

TEST_F(SessionTest, RequestStopCommitsCurrentStep) {
  rh::Session session = create_session();
  for (rh::Step& step : session.steps()) {
    if (step.global_step() == 12) step.request_stop();
    model(step);
  }
  EXPECT_EQ(session.close(), (rh::Outcome{rh::StopReason::requested, 13}));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 10, 13));
  expect_consistent_checkpoints();
}

TEST_F(SessionTest, BreakAfterEndOfInputSucceeds) {
  rh::Session session = create_session();
  for (rh::Step& step : session.steps()) {
    if (step.global_step() == 12) {
      step.signal_end_of_input();
      break;
    }
    model(step);
  }
  EXPECT_EQ(session.close(), (rh::Outcome{rh::StopReason::end_of_input, 12}));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 10, 12));
  expect_consistent_checkpoints();
}

TEST_F(SessionTest, RangeForContinuesAfterRollbackInHook) {
  rh::Session session = create_session({stop_at(25), roll_back_before_step_13()});
  for (rh::Step& step : session.steps()) model(step);
  session.close();
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("rolled back to step 10")));
  EXPECT_EQ(model, ToyModel::train_for_steps(25));
}

TEST_F(SessionTest, BeginStepDiscardsStepIfSessionStopsAfterRollback) {
  rh::Session session = create_session({roll_back_before_step_13(), stop_after_rollback()});
  bool is_step_counted = true;
  while (!session.should_stop()) {
    model(session.begin_step());
    is_step_counted = session.end_step();
  }
  EXPECT_FALSE(is_step_counted);
  EXPECT_EQ(session.close(), (rh::Outcome{rh::StopReason::preempted, 10}));
  expect_consistent_checkpoints();
}

TEST_F(SessionTest, RejectsEndStepWithoutBeginStep) {
  rh::Session session = create_session();
  for (int i = 0; i < 3; ++i) {
    session.begin_step();
    session.end_step();
  }
  EXPECT_THROW(session.end_step(), rh::ConfigError);
  EXPECT_EQ(session.close().global_step, 3);
}

TEST_F(SessionTest, RejectsBeginStepAfterStop) {
  rh::Session session = create_session({stop_at(0)});
  EXPECT_THROW(session.begin_step(), rh::ConfigError);
  session.close();
}

}  // namespace session_test
