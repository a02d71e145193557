#include "support/assertions.hpp"
#include "support/step_functions.hpp"
#include "support/steps.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace lambda_hooks_test {

class LambdaHooksTest : public TrainingFixture {
 protected:
  auto make_recorder() {
    return
        [this](rh::SessionRunContext& context) { recorded_steps.push_back(context.global_step()); };
  }

  Steps recorded_steps;
};

TEST_F(LambdaHooksTest, OnBeforeRunSeesStepBeforeUpdate) {
  run_hooks(do_nothing, {rh::on_before_run(rh::every_steps(1), make_recorder()), stop_at(3)});
  EXPECT_THAT(recorded_steps, ElementsAre(0, 1, 2));
}

TEST_F(LambdaHooksTest, OnAfterRunSeesStepAfterUpdate) {
  run_hooks(do_nothing, {rh::on_after_run(rh::every_steps(1), make_recorder()), stop_at(3)});
  EXPECT_THAT(recorded_steps, ElementsAre(1, 2, 3));
}

TEST_F(LambdaHooksTest, OnAfterCreateSessionSeesRestoredStep) {
  for (const int last_step : {3, 5})
    train({.hooks = {rh::on_after_create_session(make_recorder()), stop_at(last_step)}});
  EXPECT_THAT(recorded_steps, ElementsAre(0, 3));
}

TEST_F(LambdaHooksTest, OnErrorSeesFailedStep) {
  EXPECT_THROW(run_hooks(do_nothing, {rh::on_error(make_recorder()), crash_at(2)}), SimulatedCrash);
  EXPECT_THAT(recorded_steps, ElementsAre(2));
}

}  // namespace lambda_hooks_test
