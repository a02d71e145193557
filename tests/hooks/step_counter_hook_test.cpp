#include "support/assertions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace step_counter_hook_test {

/// Steps 1 and 2 take 1 s each, and steps 3 and 4 take 250 ms each.
class StepCounterHookTest : public TrainingFixture {
 protected:
  void SetUp() override {
    run_hooks(
        [&](rh::Step& step) { clock.time += step.global_step() < 2 ? 1s : 250ms; },
        {rh::StepCounterHook({.when = rh::every_steps(2), .examples_per_step = 10, .log = true}),
         stop_at(4)});
  }
};

TEST_F(StepCounterHookTest, LogsRateSincePreviousOutput) {
  EXPECT_THAT(log.info_lines, ElementsAre("step 2: 1.0 steps/s, 10.0 examples/s",
                                          "step 4: 4.0 steps/s, 40.0 examples/s"));
}

TEST_F(StepCounterHookTest, WritesExampleRateSummary) {
  EXPECT_THAT(summaries.points.back().values, ElementsAre(40));
}

}  // namespace step_counter_hook_test
