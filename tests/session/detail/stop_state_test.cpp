#include <csignal>
#include <cstdint>
#include <utility>

#include "support/assertions.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

namespace stop_state_test {

class StopStateTest : public TrainingFixture {
 protected:
  static rh::LambdaHook crash_in_end() {
    return rh::on_end([](rh::SessionRunContext& /*context*/) { throw SimulatedCrash(); });
  }

  /// Saves every 10 steps. The functor of step 13 requests a stop; otherwise it ends at step 30.
  rh::Outcome train_until_request(rh::HookList hooks,
                                  rh::StopReason reason = rh::StopReason::early_stop) {
    hooks.add(stop_at(30));
    const auto step_fn = [&](rh::Step& step) {
      model(step);
      if (step.global_step() == 12) step.request_stop(reason);
    };
    return train(step_fn, {.hooks = std::move(hooks), .save_checkpoint = rh::every_steps(10)});
  }

  /// Leaves the loop after step 10, which has already been saved.
  void close_after_save(rh::HookList hooks) {
    rh::MonitoredTrainingSession session(
        model, apply_defaults({.hooks = std::move(hooks), .save_checkpoint = rh::every_steps(10)}));
    for (int i = 0; i < 10; ++i) session.run();
    session.close();
  }
};

TEST_F(StopStateTest, RestartRepeatsStopUntilJobHasClosed) {
  for (int i = 0; i < 2; ++i) ASSERT_THROW(train_until_request({crash_in_end()}), SimulatedCrash);
  EXPECT_EQ(train_until_request({}), (rh::Outcome{rh::StopReason::early_stop, 13}));
  EXPECT_EQ(train_until_request({}), (rh::Outcome{rh::StopReason::finished, 30}));
}

TEST_F(StopStateTest, RestartRepeatsStopAtStepThatWasAlreadySaved) {
  ASSERT_THROW(close_after_save({crash_in_end()}), SimulatedCrash);
  EXPECT_EQ(train_until_request({}), (rh::Outcome{rh::StopReason::requested, 10}));
}

TEST_F(StopStateTest, LoopThatIgnoresRepeatedStopFailsOnlyOnce) {
  ASSERT_THROW(close_after_save({crash_in_end()}), SimulatedCrash);
  EXPECT_THROW(close_after_save({}), rh::ConfigError);
  close_after_save({});
  EXPECT_EQ(model, ToyModel::train_for_steps(20));
}

TEST_F(StopStateTest, RestartDoesNotRepeatInterruption) {
  ASSERT_THROW(train_until_request({crash_in_end()}, rh::StopReason::preempted), SimulatedCrash);
  EXPECT_EQ(train_until_request({}).global_step, 30);
}

TEST_F(StopStateTest, RestartRepeatsStopThatFollowedInterruptionInSameStep) {
  const auto interrupt = [](rh::SessionRunContext& context) {
    context.request_stop(rh::StopReason::preempted);
  };
  ASSERT_EQ(train_until_request({rh::on_before_run(rh::every_steps(13), interrupt)}).exit_code(),
            75);
  EXPECT_EQ(train_until_request({}), (rh::Outcome{rh::StopReason::early_stop, 13}));
}

TEST_F(StopStateTest, BuiltInHookDecidesAgainFromItsOptions) {
  ASSERT_THROW(train({.hooks = {stop_at(5), crash_in_end()}}), SimulatedCrash);
  EXPECT_EQ(train({.hooks = {stop_at(8)}}).global_step, 8);
}

TEST_F(StopStateTest, GoingBackDropsStop) {
  ASSERT_THROW(train_until_request({crash_in_end()}), SimulatedCrash);
  EXPECT_EQ(train({.hooks = {stop_at(20)}, .resume_from = 13}).global_step, 20);
}

TEST_F(StopStateTest, SignalDuringLastSaveIsPreemptionAndRestartTakesNoStep) {
  BeforeCheckpointHook raise_signal(
      [](std::int64_t step) { ASSERT_TRUE(step != 13 || std::raise(SIGTERM) == 0); });
  EXPECT_EQ(train_until_request({rh::StopOnSignalHook(), std::move(raise_signal)}),
            (rh::Outcome{rh::StopReason::preempted, 13}));
  EXPECT_EQ(train_until_request({}), (rh::Outcome{rh::StopReason::early_stop, 13}));
}

}  // namespace stop_state_test
