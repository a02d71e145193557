#include "support/assertions.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace final_ops_hook_test {

class FinalOpsHookTest : public TrainingFixture {
 protected:
  rh::FinalOpsHook make_hook() {
    return rh::FinalOpsHook([this] { ++call_count; });
  }

  int call_count = 0;
};

TEST_F(FinalOpsHookTest, RunsOnceOnClose) {
  run_hooks(do_nothing, {make_hook(), stop_at(3)});
  EXPECT_EQ(call_count, 1);
}

TEST_F(FinalOpsHookTest, DoesNotRunAfterException) {
  EXPECT_THROW(run_hooks(do_nothing, {make_hook(), crash_at(3)}), SimulatedCrash);
  EXPECT_EQ(call_count, 0);
}

TEST_F(FinalOpsHookTest, DoesNotRunAfterFailureUnlikeOnEnd) {
  int end_count = 0;
  for (const rh::StopReason reason : {rh::StopReason::diverged, rh::StopReason::failed}) {
    run_hooks([&](rh::Step& step) { step.request_stop(reason); },
              {make_hook(), rh::on_end([&](rh::SessionRunContext& /*context*/) { ++end_count; })});
  }
  EXPECT_EQ(call_count, 0);
  EXPECT_EQ(end_count, 2);
}

}  // namespace final_ops_hook_test
