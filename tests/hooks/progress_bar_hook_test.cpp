#include "support/assertions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace progress_bar_hook_test {

using ProgressBarHookTest = TrainingFixture;

TEST_F(ProgressBarHookTest, RateExcludesStepsBeforeResume) {
  train({.hooks = {stop_at(900)}});
  const auto step_fn = [&](rh::Step& step) {
    clock.time += 500ms;
    step.report("loss", 0.123456);
  };
  train(step_fn, {.hooks = {rh::ProgressBarHook(
                                {.last_step = 1000, .names = "loss", .plain = rh::every_steps(80)}),
                            stop_at(1000)}});
  EXPECT_THAT(log.info_lines, ElementsAre(HasSubstr("resumed from step 900"),
                                          "901/1000 90% 2.0 steps/s, 0:50 left, loss = 0.1235",
                                          "960/1000 96% 2.0 steps/s, 0:20 left, loss = 0.1235",
                                          "1000/1000 100% 2.0 steps/s, loss = 0.1235"));
}

}  // namespace progress_bar_hook_test
