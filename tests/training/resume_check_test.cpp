#include <functional>
#include <runhook/training/resume_check.hpp>

#include "support/assertions.hpp"
#include "support/toy_model.hpp"

namespace resume_check_test {

/// Checks a `ToyModel` that calls `initialize` at the start of each trial.
rh::ResumeReport check_model(
    bool tracks_noise, const std::function<void(ToyModel&)>& initialize = [](ToyModel&) {}) {
  return rh::check_resume([&](rh::ResumeTrial& trial) {
    ToyModel model;
    initialize(model);
    rh::Variables variables;
    variables.track("weights", model.weights);
    variables.track("rng", model.rng);
    if (tracks_noise) variables.track("noise", model.noise);
    trial.train(model, {.variables = variables});
  });
}

TEST(ResumeCheckTest, PassesIfAllStateIsTracked) { EXPECT_TRUE(check_model(true)); }

TEST(ResumeCheckTest, ReportsFirstDifferenceCausedByUntrackedState) {
  const rh::ResumeReport report = check_model(false);
  EXPECT_FALSE(report);
  EXPECT_EQ(report.step, 12);
  EXPECT_EQ(report.variable, "rng");
  EXPECT_THAT(report.message, HasSubstr("not tracked"));
}

TEST(ResumeCheckTest, ReportsNondeterministicInitialization) {
  int initial_value = 1;
  const rh::ResumeReport report =
      check_model(true, [&](ToyModel& model) { model.weights(1, 1) = initial_value *= 2; });
  EXPECT_THAT(report.message,
              AllOf(HasSubstr("\"weights\" differs at step 0"), HasSubstr("not deterministic")));
}

TEST(ResumeCheckTest, DistinguishesUntrackedCounterFromTiming) {
  int tick_count = 0;
  const rh::ResumeReport report = rh::check_resume([&](rh::ResumeTrial& trial) {
    ToyModel model;
    int untracked_count = 0;
    const auto step_fn = [&](rh::Step& step) {
      model(step);
      step.report("a timing", ++tick_count);  // Also differs between uninterrupted runs.
      step.report("count", ++untracked_count);
    };
    trial.train(step_fn, {.variables = model.get_variables()});
  });
  EXPECT_EQ(report.variable, "count");
  EXPECT_EQ(report.step, 12);
}

TEST(ResumeCheckTest, RunWithEvaluationMonitorsAndMeansResumesFromEveryStep) {
  const auto build = [](rh::ResumeTrial& trial) {
    ToyModel model;
    rh::BatchSampler sampler({.examples = 10, .batch_size = 4, .keep_remainder = true});
    rh::Variables variables = model.get_variables();
    variables.track("sampler", sampler);
    const auto step_fn = [&](rh::Step& step) {
      for (const std::int64_t index : sampler.batch(step.global_step())) {
        model.update_weights(index, step.fed("learning_rate", 1.0));
        step.accumulate("loss", model.weights.squaredNorm(), index + 1);
      }
    };
    const auto evaluate = [&] { return rh::Metrics{{"loss", model.noise(model.rng)}}; };
    trial.train(step_fn, {.variables = variables,
                          .hooks = {rh::EvaluationHook(sampler.every_epochs(), evaluate),
                                    rh::EvaluationHook(rh::every_steps(4), evaluate, "news"),
                                    rh::ReduceOnPlateauHook({.name = "eval/loss",
                                                             .initial = 1,
                                                             .factor = 0.5,
                                                             .patience = 1,
                                                             .warm_up_steps = 3}),
                                    rh::EarlyStoppingHook({.name = "train/loss", .patience = 30}),
                                    rh::NanTensorHook({"loss", "news/loss"}),
                                    rh::CsvLogHook("loss", rh::every_steps(5)), stop_at(17)},
                          .keep_best = rh::KeepBest{"news/loss"},
                          .hparams = {{"batch_size", 4}},
                          .allow_changed_hparams = false});
  };
  for (std::int64_t stop_step = 1; stop_step < 17; ++stop_step) {
    const rh::ResumeReport report = rh::check_resume(build, {.steps = 17, .stop_at = stop_step});
    EXPECT_TRUE(report.ok) << report.message;
  }
}

}  // namespace resume_check_test
