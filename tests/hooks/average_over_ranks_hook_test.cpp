// Runs with several ranks are tested with MPI in tests/interop.

#include "support/assertions.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace average_over_ranks_hook_test {

using AverageOverRanksHookTest = TrainingFixture;

TEST_F(AverageOverRanksHookTest, LeavesValueUnchangedWithSingleRank) {
  run_hooks(report_step_count, {rh::AverageOverRanksHook("n", rh::every_steps(2)),
                                rh::LoggingTensorHook("n", rh::every_steps(2)), stop_at(4)});
  EXPECT_THAT(log.info_lines, ElementsAre("step 1: n = 1", "step 2: n = 2", "step 4: n = 4"));
}

}  // namespace average_over_ranks_hook_test
