#include <functional>

#include "support/assertions.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace session_run_args_test {

using SessionRunArgsTest = TrainingFixture;

TEST_F(SessionRunArgsTest, WarnsAboutEachUnmatchedName) {
  run_hooks(std::ref(model), {stop_at(3), rh::FeedFnHook("lr", rh::warm_up(1, 1.0)),
                              rh::LoggingTensorHook({"los", "weights"}, rh::every_steps(2))});
  EXPECT_THAT(log.warnings,
              ElementsAre(HasSubstr("Was \"loss\" meant?"), HasSubstr("\"lr\" is fed"),
                          HasSubstr("asked for \"los\", which")));
}

TEST_F(SessionRunArgsTest, WarnsOnceAboutUnusedFeedInLongRun) {
  run_hooks(do_nothing, {stop_at(2500), rh::FeedFnHook("lr", rh::warm_up(1, 1.0))});
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("\"lr\" is fed")));
}

}  // namespace session_run_args_test
