#include <fmt/format.h>

#include <cstdint>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace logging_tensor_hook_test {

using LoggingTensorHookTest = TrainingFixture;

TEST_F(LoggingTensorHookTest, LogsBoundaryStepsBesidesTriggeredSteps) {
  run_hooks(report_step_count,
            {rh::LoggingTensorHook({"n", "rare"}, rh::every_steps(4)), stop_at(6)});
  EXPECT_THAT(log.info_lines, ElementsAre("step 1: n = 1", "step 4: n = 4, rare = 0.125 (step 3)",
                                          "step 6: n = 6"));
}

TEST_F(LoggingTensorHookTest, BoundaryLinesHaveOnlyNewValues) {
  for (const int last_step : {4, 6})
    train(report_step_count,
          {.hooks = {rh::LoggingTensorHook("rare", rh::every_steps(8)), stop_at(last_step)}});
  EXPECT_THAT(log.info_lines, ElementsAre("step 4: rare = 0.125 (step 3)", HasSubstr("resumed")));
}

TEST_F(LoggingTensorHookTest, ScheduledLineShowsAbsentName) {
  run_hooks(report_step_count, {rh::LoggingTensorHook("rare", rh::every_steps(2)), stop_at(2)});
  EXPECT_THAT(log.info_lines, ElementsAre("step 2: rare = n/a"));
}

TEST_F(LoggingTensorHookTest, LogsTriggeredLastStepOnce) {
  run_hooks(report_step_count, {rh::LoggingTensorHook("vector", rh::every_steps(2)), stop_at(2)});
  EXPECT_THAT(log.info_lines, ElementsAre("step 1: vector = [1 2]", "step 2: vector = [1 2]"));
}

TEST_F(LoggingTensorHookTest, UsesCustomFormatter) {
  const auto format_line = [](std::int64_t step, const rh::SessionRunValues& values) {
    return fmt::format("{}/{}", step, values.scalar("n"));
  };
  run_hooks(report_step_count,
            {rh::LoggingTensorHook({"n"}, rh::never(), format_line), stop_at(3)});
  EXPECT_THAT(log.info_lines, ElementsAre("1/1", "3/3"));
}

TEST_F(LoggingTensorHookTest, MissingValueInFormatterDoesNotPreventFinalSave) {
  const auto format_line = [](std::int64_t /*step*/, const rh::SessionRunValues& values) {
    return fmt::format("{}", values.scalar("lazy"));
  };
  train([](rh::Step& step) { step.report("lazy", [] { return 7; }); },
        {.hooks = {rh::LoggingTensorHook("lazy", rh::every_steps(10), format_line), stop_at(15)}});
  EXPECT_THAT(log.info_lines, ElementsAre("7", "7"));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 15));
}

}  // namespace logging_tensor_hook_test
