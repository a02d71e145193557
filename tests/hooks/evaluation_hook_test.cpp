#include <string>

#include "support/assertions.hpp"
#include "support/event_files.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace evaluation_hook_test {

class EvaluationHookTest : public TrainingFixture {
 protected:
  static rh::EvaluationHook make_hook(const std::string& metric_name, double value) {
    return rh::EvaluationHook(rh::every_steps(5),
                              [=] { return rh::Metrics{{metric_name, value}}; });
  }
};

TEST_F(EvaluationHookTest, MetricIsVisibleToHooksListedEarlier) {
  train({.hooks = {rh::LoggingTensorHook("accuracy", rh::every_steps(5)),
                   make_hook("accuracy", 0.5), stop_at(10)}});
  EXPECT_THAT(log.info_lines, Contains("step 5: accuracy = 0.5"));
}

TEST_F(EvaluationHookTest, WritesMetricToEvalSubdirectory) {
  train({.hooks = {make_hook("accuracy", 0.5), stop_at(10)}});
  EXPECT_THAT(read_tag_steps(run_directory / "eval")["accuracy"], ElementsAre(5, 10));
}

TEST_F(EvaluationHookTest, MetricDoesNotReplaceStepValueWithSameName) {
  train(report_step_count, {.hooks = {rh::LoggingTensorHook({"n", "eval/n"}, rh::never()),
                                      make_hook("n", -1), stop_at(5)}});
  EXPECT_EQ(log.info_lines.back(), "step 5: n = 5, eval/n = -1");
  EXPECT_THAT(read_tag_steps(run_directory / "eval")["n"], ElementsAre(5));
}

}  // namespace evaluation_hook_test
