#include <cstdint>

#include "support/assertions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace time_limit_hook_test {

class TimeLimitHookTest : public TrainingFixture {
 protected:
  /// Trains for at most 100 s, with 10 s for each step and 25 s for each save.
  void expect_stop_at(std::int64_t expected_step) {
    const rh::TimePoint start_time = clock.time;
    const rh::Outcome outcome = train(
        [&](rh::Step& /*step*/) { clock.time += 10s; },
        {.hooks = {rh::TimeLimitHook(100s)},
         .listeners = {AfterSaveListener([&](std::int64_t /*step*/) { clock.time += 25s; })}});
    EXPECT_EQ(outcome, (rh::Outcome{rh::StopReason::out_of_time, expected_step}));
    EXPECT_LE(clock.time - start_time, 100s);
  }
};

TEST_F(TimeLimitHookTest, ReservesTimeForFinalSave) { expect_stop_at(5); }

TEST_F(TimeLimitHookTest, RestoresSaveDurationFromCheckpoint) {
  expect_stop_at(5);
  expect_stop_at(12);  // The resumed session has not measured a save of its own.
}

TEST_F(TimeLimitHookTest, ReservesTimeForEvaluationOfEarlierJob) {
  const auto evaluate = [&] {
    clock.time += 50s;
    return rh::Metrics();
  };
  for (const rh::Duration budget : {200s, 120s, 120s}) {
    const rh::TimePoint start_time = clock.time;
    train(
        [&](rh::Step& /*step*/) { clock.time += 10s; },
        {.hooks = {rh::TimeLimitHook(budget), rh::EvaluationHook(rh::every_steps(12), evaluate)}});
    EXPECT_LE(clock.time - start_time, budget);
  }
}

TEST_F(TimeLimitHookTest, OneSlowSaveDoesNotStopLaterJobs) {
  const auto run_job = [&] {
    return train([&](rh::Step& /*step*/) { clock.time += 1s; },
                 {.hooks = {rh::TimeLimitHook(100s)},
                  .save_checkpoint = rh::every_steps(10),
                  .listeners = {AfterSaveListener(
                      [&](std::int64_t step) { clock.time += step == 10 ? 200s : 0s; })}})
        .global_step;
  };
  const std::int64_t first_step = run_job();
  EXPECT_EQ(run_job(), first_step + 100);
}

TEST_F(TimeLimitHookTest, OneSlowStepDoesNotStopLaterJobs) {
  const auto run_job = [&] {
    return train([&](rh::Step& step) { clock.time += step.global_step() == 0 ? 200s : 1s; },
                 {.hooks = {rh::TimeLimitHook(100s)}})
        .global_step;
  };
  ASSERT_EQ(run_job(), 1);
  EXPECT_EQ(run_job(), 101);
}

TEST_F(TimeLimitHookTest, ThrowsIfStartTakesWholeBudget) {
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] {
                train({.hooks = {rh::TimeLimitHook(100s)}, .init_fn = [&] { clock.time += 120s; }});
              }),
              HasSubstr("120 s"));
}

}  // namespace time_limit_hook_test
