#include <vector>

#include "support/assertions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace reduce_on_plateau_hook_test {

using ReduceOnPlateauHookTest = TrainingFixture;

TEST_F(ReduceOnPlateauHookTest, ReducesFeedAcrossRestart) {
  std::vector<double> learning_rates;
  const auto step_fn = [&](rh::Step& step) {
    learning_rates.push_back(step.fed("learning_rate", 0));
    step.report("score", 1);
  };
  for (const int last_step : {4, 8}) {
    train(
        step_fn,
        {.hooks = {rh::ReduceOnPlateauHook(
                       {.name = "score", .initial = 8, .factor = 0.5, .patience = 2, .floor = 1.5}),
                   stop_at(last_step)}});
  }
  EXPECT_THAT(learning_rates, ElementsAre(8, 8, 8, 4, 4, 2, 2, 1.5));
}

}  // namespace reduce_on_plateau_hook_test
