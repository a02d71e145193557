#include <cstdint>
#include <string>
#include <utility>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/step_functions.hpp"
#include "support/steps.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace summary_saver_hook_test {

class SummarySaverHookTest : public TrainingFixture {
 protected:
  /// Runs 10 steps with a period of 4, and returns the steps that were written for `tag`.
  Steps get_written_steps(const char* tag) {
    run_hooks(report_step_count, {rh::SummarySaverHook({.when = rh::every_steps(4)}), stop_at(10)});
    return summaries.steps(tag);
  }
};

TEST_F(SummarySaverHookTest, WritesScalarOnBoundaryStepsBesidesTriggeredSteps) {
  EXPECT_THAT(get_written_steps("n"), ElementsAre(1, 4, 8, 10));
}

TEST_F(SummarySaverHookTest, WritesInfrequentScalarAtReportedStep) {
  EXPECT_THAT(get_written_steps("rare"), ElementsAre(3));
}

TEST_F(SummarySaverHookTest, WritesTensorOnlyWhenFetched) {
  EXPECT_THAT(get_written_steps("vector"), ElementsAre(1, 4, 8));
}

TEST_F(SummarySaverHookTest, WritesEveryTriggeredStepOfLongRun) {
  train({.hooks = {stop_at(100'000)},
         .save_checkpoint = rh::never(),
         .save_summaries = rh::every_steps(20)});
  Steps expected = make_multiples(20, 100'000);
  expected.insert(expected.begin(), 1);
  EXPECT_EQ(read_tag_steps(run_directory)["loss"], expected);
  EXPECT_THAT(list_checkpoint_steps(run_directory), IsEmpty());
}

TEST_F(SummarySaverHookTest, WritesInfrequentScalarOnceAcrossCrash) {
  // The value of step 7 is pending in the checkpoint of step 13, and is written at step 20.
  for (const std::int64_t crash_step : {15, 25}) {
    run_directory = root / std::to_string(crash_step);
    const auto train_with_hooks = [&](rh::HookList hooks) {
      train({.hooks = std::move(hooks),
             .save_checkpoint = rh::every_steps(13),
             .save_summaries = rh::every_steps(20)});
    };
    EXPECT_THROW(train_with_hooks({crash_at(crash_step)}), SimulatedCrash);
    train_with_hooks({stop_at(45)});
    EXPECT_THAT(read_tag_steps(run_directory)["rare"], ElementsAre(7, 37)) << crash_step;
  }
}

}  // namespace summary_saver_hook_test
