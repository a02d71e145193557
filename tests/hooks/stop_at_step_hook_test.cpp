#include "support/assertions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace stop_at_step_hook_test {

using StopAtStepHookTest = TrainingFixture;

TEST_F(StopAtStepHookTest, LastStepIsAbsolute) {
  train({.hooks = {stop_at(3)}});
  EXPECT_EQ(train({.hooks = {rh::StopAtStepHook({.last_step = 5})}}),
            (rh::Outcome{rh::StopReason::finished, 5}));
}

TEST_F(StopAtStepHookTest, NumStepsIsRelativeToRestoredStep) {
  train({.hooks = {stop_at(3)}});
  EXPECT_EQ(train({.hooks = {rh::StopAtStepHook({.num_steps = 5})}}).global_step, 8);
}

TEST_F(StopAtStepHookTest, RejectsConflictingOptions) {
  EXPECT_THROW(rh::StopAtStepHook({.last_step = 1, .num_steps = 1}), rh::ConfigError);
}

TEST_F(StopAtStepHookTest, RejectsNegativeLastStep) {
  EXPECT_THROW(rh::StopAtStepHook({.last_step = -1}), rh::ConfigError);
}

class NumStepsTest : public TrainingFixture {
 protected:
  std::int64_t train_for(std::int64_t num_steps, rh::HookList hooks = {}) {
    hooks.add(rh::StopAtStepHook({.num_steps = num_steps}));
    return train({.hooks = std::move(hooks), .save_checkpoint = rh::every_steps(4)}).global_step;
  }
};

TEST_F(NumStepsTest, KeepsTargetOfSecondJobAfterCrash) {
  train_for(10);
  for (const int crash_step : {11, 17})
    ASSERT_THROW(train_for(10, {crash_at(crash_step)}), SimulatedCrash);
  EXPECT_EQ(train_for(10), 20);
}

TEST_F(NumStepsTest, KeepsTargetAfterInterruption) {
  train_for(10, {rh::on_after_run(rh::every_steps(7), [](rh::SessionRunContext& context) {
              context.request_stop(rh::StopReason::out_of_time);
            })});
  EXPECT_EQ(train_for(10), 10);
}

TEST_F(NumStepsTest, ChangedValueStartsNewCount) {
  ASSERT_THROW(train_for(10, {crash_at(9)}), SimulatedCrash);
  EXPECT_EQ(train_for(5), 13);
}

TEST_F(NumStepsTest, KeepsTargetAfterRollbackToCheckpointOfEarlierJob) {
  train_for(10);
  EXPECT_EQ(train_for(10, {rh::on_after_run(rh::every_steps(11),
                                            [](rh::SessionRunContext& context) {
                                              if (context.recoveries() == 0)
                                                throw rh::AbortedError();
                                            })}),
            20);
}

}  // namespace stop_at_step_hook_test
