#include "support/assertions.hpp"
#include "support/training_fixture.hpp"

namespace outcome_test {

class OutcomeTest : public TrainingFixture {
 protected:
  /// Returns the exit code after one step has requested a stop with both reasons.
  int get_exit_code(rh::StopReason first_reason, rh::StopReason second_reason) {
    const auto step_fn = [=](rh::Step& step) {
      step.request_stop(first_reason);
      step.request_stop(second_reason);
    };
    return run_hooks(step_fn, {}).exit_code();
  }
};

TEST_F(OutcomeTest, KeepsFirstStopReason) {
  EXPECT_EQ(get_exit_code(rh::StopReason::preempted, rh::StopReason::finished), 75);
  EXPECT_EQ(get_exit_code(rh::StopReason::early_stop, rh::StopReason::out_of_time), 0);
}

TEST_F(OutcomeTest, DivergenceOverridesEarlierStopReason) {
  EXPECT_EQ(get_exit_code(rh::StopReason::finished, rh::StopReason::diverged), 1);
}

}  // namespace outcome_test
