#include "support/assertions.hpp"
#include "support/steps.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace trigger_test {

using TriggerTest = TrainingFixture;

TEST_F(TriggerTest, RejectsZeroStepPeriod) { EXPECT_THROW(rh::every_steps(0), rh::ConfigError); }

TEST_F(TriggerTest, RejectsZeroDuration) { EXPECT_THROW(rh::every(0s), rh::ConfigError); }

TEST_F(TriggerTest, UnionFiresOnEitherCondition) {
  Steps fired_steps;
  const auto record_step = [&](rh::SessionRunContext& context) {
    fired_steps.push_back(context.global_step());
  };
  run_hooks([&](rh::Step& /*step*/) { clock.time += 1s; },
            {stop_at(20), rh::on_after_run(rh::every_steps(10) | rh::every(4s), record_step)});
  EXPECT_THAT(fired_steps, ElementsAre(5, 9, 10, 14, 18, 20));
}

TEST_F(TriggerTest, NeverDoesNotFire) {
  run_hooks([&](rh::Step& /*step*/) { clock.time += 1s; },
            {stop_at(20), rh::on_after_run(rh::never(), [](rh::SessionRunContext&) { FAIL(); })});
}

TEST_F(TriggerTest, StepPeriodDoesNotDrift) {
  Steps fired_steps;
  const auto record_step = [&](rh::SessionRunContext& context) {
    fired_steps.push_back(context.global_step());
  };
  train({.hooks = {stop_at(100'000), rh::on_after_run(rh::every_steps(20), record_step)},
         .save_checkpoint = rh::never(),
         .save_summaries = rh::every_steps(20)});
  EXPECT_EQ(fired_steps, make_multiples(20, 100'000));
}

}  // namespace trigger_test
