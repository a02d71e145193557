#include <Eigen/Core>
#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

namespace nan_tensor_hook_test {

class NanTensorHookTest : public TrainingFixture {
 protected:
  /// "gradient" is non-finite on step 5, "weights" from step 7 and "lazy" from step 9.
  void run_with_hook(rh::NanTensorHook hook) {
    const auto step_fn = [&](rh::Step& step) {
      Eigen::MatrixXf gradient = Eigen::MatrixXf::Zero(2, 3);
      if (step.global_step() == 4) gradient(1, 0) = -std::numeric_limits<float>::infinity();
      if (step.global_step() == 6) model.weights(0, 2) = quiet_nan;
      step.report("gradient", gradient);
      step.report("lazy", [&] { return step.global_step() < 8 ? 0 : infinity; });
      step.report("loss", 1);
    };
    model = ToyModel();
    run_hooks(step_fn, {std::move(hook), stop_at(20)});
  }

  std::string get_non_finite_error(rh::NanTensorHook hook) {
    return get_error_message<rh::NonFiniteError>([&] { run_with_hook(std::move(hook)); });
  }
};

TEST_F(NanTensorHookTest, ErrorLocatesElementOfReportedTensor) {
  EXPECT_EQ(get_non_finite_error(rh::NanTensorHook({"loss", "gradient"})),
            "step 5: \"gradient\" is -inf at [1, 0]");
}

TEST_F(NanTensorHookTest, AcceptsEveryInitializerFormOfNames) {
  EXPECT_THAT(get_non_finite_error(rh::NanTensorHook({.names = {"gradient"}})),
              HasSubstr("step 5"));
  EXPECT_THAT(get_non_finite_error(rh::NanTensorHook({.names = {"loss", "gradient"}})),
              HasSubstr("step 5"));
  EXPECT_THAT(get_non_finite_error(rh::NanTensorHook({.names = "gradient"})), HasSubstr("step 5"));
}

TEST_F(NanTensorHookTest, ChecksTrackedVariable) {
  EXPECT_EQ(get_non_finite_error(rh::NanTensorHook({"weights"})),
            "step 7: \"weights\" is nan at [0, 2]");
}

TEST_F(NanTensorHookTest, ChecksLazyValue) {
  EXPECT_EQ(get_non_finite_error(rh::NanTensorHook(std::string("lazy"))),
            "step 9: \"lazy\" is inf");
}

TEST_F(NanTensorHookTest, ChecksOnlyWhenTriggered) {
  EXPECT_EQ(get_non_finite_error(
                rh::NanTensorHook({.names = {"loss", "lazy"}, .when = rh::every_steps(6)})),
            "step 12: \"lazy\" is inf");
}

TEST_F(NanTensorHookTest, MisspeltNameGetsWarningInFirstStep) {
  EXPECT_THROW(train({.hooks = {rh::NanTensorHook("los"), crash_at(1)}}), SimulatedCrash);
  EXPECT_THAT(
      log.warnings,
      ElementsAre(HasSubstr(R"("los", which no step has reported so far. Was "loss" meant?)")));
}

TEST_F(NanTensorHookTest, UnknownNameIsLoggedInFirstStepAndWarnedOfAtClose) {
  train({.hooks = {rh::NanTensorHook("objective"), stop_at(3)}});
  EXPECT_THAT(log.info_lines, Contains(HasSubstr("waiting for \"objective\"")));
  EXPECT_THAT(log.warnings, ElementsAre(AllOf(HasSubstr("\"objective\""), HasSubstr("\"loss\""))));
}

TEST_F(NanTensorHookTest, ChecksMetricThatStartsLate) {
  const auto evaluate = [] { return rh::Metrics{{"perplexity", quiet_nan}}; };
  EXPECT_EQ(get_error_message<rh::NonFiniteError>([&] {
              train({.hooks = {rh::NanTensorHook("eval/perplexity"),
                               rh::EvaluationHook(rh::every_steps(5), evaluate)}});
            }),
            "step 5: \"eval/perplexity\" is nan");
  EXPECT_THAT(log.warnings, IsEmpty());
}

TEST_F(NanTensorHookTest, ChecksBeforeSaveEvenIfNotTriggered) {
  const auto step_fn = [](rh::Step& step) {
    step.report("loss", step.global_step() < 12 ? 1 : quiet_nan);
  };
  // The first save after the NaN is the final one at step 14, or the periodic one at step 16.
  for (const int last_step : {14, 19}) {
    const rh::Outcome outcome = train(
        step_fn,
        {.hooks = {rh::NanTensorHook(
                       {.names = "loss", .on_nan = rh::OnNan::stop, .when = rh::every_steps(10)}),
                   stop_at(last_step)},
         .save_checkpoint = rh::every_steps(8),
         .max_to_keep = 1});
    EXPECT_EQ(outcome, (rh::Outcome{rh::StopReason::diverged, std::min(last_step, 16)}));
    EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(8));
  }
}

TEST_F(NanTensorHookTest, AcceptsInfrequentlyReportedNameAfterResume) {
  const auto step_fn = [](rh::Step& step) {
    if (step.global_step() % 10 == 0) step.report("loss", 1);
  };
  for (const int last_step : {5, 15})
    EXPECT_EQ(
        train(step_fn, {.hooks = {rh::NanTensorHook("loss"), stop_at(last_step)}}).global_step,
        last_step);
}

}  // namespace nan_tensor_hook_test
