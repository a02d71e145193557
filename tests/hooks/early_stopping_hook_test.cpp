#include <cstdint>

#include "support/assertions.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace early_stopping_hook_test {

class EarlyStoppingHookTest : public TrainingFixture {
 protected:
  /// The last improvement of at least `min_delta` is at step 20.
  rh::Outcome train_to(std::int64_t last_step) {
    return train(
        report_scores(5, {5, 4, 3.95, 2, quiet_nan, 1.95, 2.5, 0}),
        {.hooks = {rh::EarlyStoppingHook({.name = "score", .patience = 3, .min_delta = 0.1}),
                   stop_at(last_step)}});
  }
};

TEST_F(EarlyStoppingHookTest, CountsEvaluationsAcrossRestarts) {
  for (const int last_step : {10, 20, 30})
    EXPECT_EQ(train_to(last_step).reason, rh::StopReason::finished);
  EXPECT_EQ(train_to(40), (rh::Outcome{rh::StopReason::early_stop, 35}));
}

TEST_F(EarlyStoppingHookTest, RemainsStoppedAfterRestart) {
  ASSERT_EQ(train_to(40), (rh::Outcome{rh::StopReason::early_stop, 35}));
  EXPECT_EQ(train_to(40), (rh::Outcome{rh::StopReason::early_stop, 35}));
}

TEST_F(EarlyStoppingHookTest, MaxModeStopsWhenScoreStopsIncreasing) {
  const rh::Outcome outcome =
      run_hooks(report_scores(1, {1, 2, 3, 3}),
                {rh::EarlyStoppingHook({.name = "score", .patience = 1, .mode = rh::Mode::max})});
  EXPECT_EQ(outcome.global_step, 4);
}

TEST_F(EarlyStoppingHookTest, WarnsAboutUnreportedNameAtFirstSave) {
  EXPECT_THROW(train({.hooks = {rh::EarlyStoppingHook({.name = "lsos"}),
                                rh::EarlyStoppingHook({.name = "later"}), crash_at(5)},
                      .save_checkpoint = rh::every_steps(2)}),
               SimulatedCrash);
  EXPECT_THAT(log.warnings, ElementsAre(AllOf(HasSubstr("\"lsos\""), HasSubstr("\"loss\""))));
}

}  // namespace early_stopping_hook_test
