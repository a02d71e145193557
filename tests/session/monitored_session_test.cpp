#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/step_functions.hpp"
#include "support/steps.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

namespace monitored_session_test {

using MonitoredSessionTest = TrainingFixture;

TEST_F(MonitoredSessionTest, ForwardsMoveOnlyValuesThroughRun) {
  rh::MonitoredSession session([](rh::Step& step, std::unique_ptr<int> input) {
    return std::make_unique<std::int64_t>(*input + step.global_step());
  });
  EXPECT_EQ(*session.run(std::make_unique<int>(5)).value(), 5);
  EXPECT_EQ(*session.run(std::make_unique<int>(5)).value(), 6);
  session.close();
}

TEST_F(MonitoredSessionTest, CloseWithoutStopReturnsRequested) {
  rh::MonitoredSession session(do_nothing);
  session.run();
  session.run();
  EXPECT_EQ(session.close(), (rh::Outcome{rh::StopReason::requested, 2}));
}

TEST_F(MonitoredSessionTest, CloseIsIdempotent) {
  rh::MonitoredSession session(do_nothing);
  session.run();
  const rh::Outcome outcome = session.close();
  EXPECT_EQ(session.close(rh::StopReason::preempted), outcome);
}

TEST_F(MonitoredSessionTest, RejectsRunAfterClose) {
  rh::MonitoredSession session(do_nothing);
  session.close();
  EXPECT_THROW(session.run(), rh::ConfigError);
}

TEST_F(MonitoredSessionTest, RejectsCloseFromStepFunctor) {
  std::function<void(rh::Step&)> step_fn;
  rh::MonitoredSession session(step_fn);
  step_fn = [&](rh::Step& /*step*/) { session.close(); };
  EXPECT_THROW(session.run(), rh::ConfigError);
}

TEST_F(MonitoredSessionTest, BorrowsLvalueFunctor) {
  rh::MonitoredSession<ToyModel>(model, {.hooks = {stop_at(3)}}).train();
  EXPECT_EQ(model, ToyModel::train_for_steps(3));
}

TEST_F(MonitoredSessionTest, OwnsRvalueFunctor) {
  rh::MonitoredSession<ToyModel>(ToyModel(model), {.hooks = {stop_at(3)}}).train();
  EXPECT_EQ(model, ToyModel());
}

TEST_F(MonitoredSessionTest, BorrowsLvalueFunctorThroughStdFunction) {
  rh::MonitoredTrainingSession<std::function<void(rh::Step&)>>(model, {.hooks = {stop_at(3)}})
      .train();
  EXPECT_EQ(model, ToyModel::train_for_steps(3));
}

TEST_F(MonitoredSessionTest, AcceptsFreeFunction) {
  EXPECT_EQ(rh::MonitoredSession(do_nothing, {.hooks = {stop_at(3)}}).train().global_step, 3);
}

TEST_F(MonitoredSessionTest, RejectsVariablesInMovedFromFunctor) {
  const rh::Variables variables = model.get_variables();
  EXPECT_THAT(get_error_message<rh::ConfigError>(
                  [&] { rh::MonitoredSession(std::move(model), {.variables = variables}); }),
              HasSubstr("moved"));
}

TEST_F(MonitoredSessionTest, DoesNotSaveChangesMadeAfterLastStep) {
  rh::MonitoredTrainingSession session(model, apply_defaults({.hooks = {stop_at(4)}}));
  while (!session.should_stop()) session.run();
  model.weights.setZero();
  session.close();
  train({.hooks = {stop_at(4)}});
  EXPECT_EQ(model, ToyModel::train_for_steps(4));
}

/// Runs one step, and destroys the session without calling `close()`.
class UnclosedSessionTest : public TrainingFixture {
 protected:
  void SetUp() override {
    rh::MonitoredTrainingSession session(
        model, apply_defaults({.hooks = {rh::FinalOpsHook([] { FAIL(); })}}));
    session.run();
  }
};

TEST_F(UnclosedSessionTest, DestructorLogsWarning) {
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("close()")));
}

TEST_F(UnclosedSessionTest, DestructorSavesNoCheckpoint) {
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0));
}

TEST_F(UnclosedSessionTest, DestructorFlushesSummaries) {
  EXPECT_THAT(read_tag_steps(run_directory)["loss"], ElementsAre(1));
}

/// One hook throws at step 3, and another hook throws from `on_error`.
class FailedSessionTest : public TrainingFixture {
 protected:
  void SetUp() override { ASSERT_THROW(session.train(), SimulatedCrash); }

  static void throw_second_error(rh::SessionRunContext& /*context*/) {
    throw std::runtime_error("second");
  }

  std::vector<std::string> calls;
  rh::MonitoredTrainingSession<ToyModel> session{
      model, apply_defaults({.hooks = {rh::on_error(&throw_second_error), crash_at(3),
                                       RecordingHook(calls, "h")}})};
};

TEST_F(FailedSessionTest, NotifiesEveryHook) { EXPECT_EQ(calls.back(), "h.on_error"); }

TEST_F(FailedSessionTest, LogsExceptionFromOnError) {
  EXPECT_THAT(log.warnings, ElementsAre("second"));
}

TEST_F(FailedSessionTest, ShouldStop) { EXPECT_TRUE(session.should_stop()); }

TEST_F(FailedSessionTest, CloseReturnsFailure) { EXPECT_EQ(session.close().exit_code(), 1); }

TEST_F(FailedSessionTest, CloseDoesNotCallEnd) {
  session.close();
  EXPECT_THAT(calls, Not(Contains("h.end")));
}

TEST_F(FailedSessionTest, CloseSavesNoCheckpoint) {
  session.close();
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0));
}

using RollbackTest = TrainingFixture;

TEST_F(RollbackTest, ResetsHookThatIsAbsentFromCheckpoint) {
  train({.hooks = {stop_at(10)}});
  CountingHook added_hook("added");
  const auto abort_once = [](rh::SessionRunContext& context) {
    if (context.recoveries() == 0) throw rh::AbortedError();
  };
  train({.hooks = {stop_at(15), std::ref(added_hook),
                   rh::on_after_run(rh::every_steps(13), abort_once)}});
  EXPECT_EQ(added_hook.count, 5);
}

TEST_F(RollbackTest, ShrinksInitiallyEmptyVariable) {
  std::vector<int> history;
  rh::Variables variables;
  variables.track("history", history);
  const auto step_fn = [&](rh::Step& step) {
    history.push_back(static_cast<int>(step.global_step()));
    if (step.global_step() == 3 && step.recoveries() == 0) throw rh::AbortedError();
  };
  train(step_fn,
        {.variables = variables, .hooks = {stop_at(5)}, .save_checkpoint = rh::every_steps(2)});
  EXPECT_THAT(history, ElementsAre(0, 1, 2, 3, 4));
}

/// Step 9 reports NaN until `recoveries()` reaches 2, so the run rolls back to step 5 twice.
class RepeatedRollbackTest : public TrainingFixture {
 protected:
  void SetUp() override {
    const auto step_fn = [&](rh::Step& step) {
      model(step);
      if (step.global_step() == 8 && step.recoveries() < 2) step.report("loss", quiet_nan);
    };
    train(step_fn, {.hooks = {stop_at(12), std::ref(hook),
                              rh::NanTensorHook({.names = "loss", .on_nan = rh::OnNan::roll_back})},
                    .save_checkpoint = rh::every_steps(5),
                    .save_summaries = rh::every_steps(1)});
  }

  CountingHook hook{"count"};
};

TEST_F(RepeatedRollbackTest, RestoresVariables) { EXPECT_EQ(model, ToyModel::train_for_steps(12)); }

TEST_F(RepeatedRollbackTest, RestoresHookState) { EXPECT_EQ(hook.count, 12); }

TEST_F(RepeatedRollbackTest, WritesEachSummaryOnce) {
  EXPECT_EQ(read_tag_steps(run_directory)["loss"], make_multiples(1, 12));
  EXPECT_THAT(read_tag_steps(run_directory)["rare"], ElementsAre(7));
}

TEST_F(RepeatedRollbackTest, LogsEachRollback) {
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("back to step 5"), HasSubstr("back to step 5")));
}

}  // namespace monitored_session_test
