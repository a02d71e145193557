#include <cstdint>
#include <vector>

#include "support/assertions.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace feed_fn_hook_test {

using FeedFnHookTest = TrainingFixture;

TEST_F(FeedFnHookTest, FeedsValueForGlobalStep) {
  std::vector<double> fed_values;
  run_hooks(
      [&](rh::Step& step) { fed_values.push_back(step.fed("rate", -1)); },
      {rh::FeedFnHook("rate", [](std::int64_t step) { return 0.5 * static_cast<double>(step); }),
       stop_at(3)});
  EXPECT_THAT(fed_values, ElementsAre(0, 0.5, 1));
}

TEST_F(FeedFnHookTest, RejectsTwoFeedsWithSameName) {
  EXPECT_THROW(run_hooks(do_nothing, {rh::FeedFnHook("rate", rh::warm_up(1, 1.0)),
                                      rh::FeedFnHook("rate", rh::warm_up(1, 2.0)), stop_at(1)}),
               rh::ConfigError);
}

}  // namespace feed_fn_hook_test
