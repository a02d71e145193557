#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "support/assertions.hpp"
#include "support/event_files.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace score_table_test {

class ScoreTest : public TrainingFixture {
 protected:
  /// "loss" is constant in the step, and improves in the evaluation.
  rh::Outcome train_with_shared_name(rh::TrainingOptions options,
                                     std::int64_t evaluation_period = 2) {
    const auto evaluate = [this] {
      return rh::Metrics{{"loss", -static_cast<double>(++evaluation_count)}};
    };
    options.hooks.append(
        {rh::EvaluationHook(rh::every_steps(evaluation_period), evaluate), stop_at(20)});
    return train([](rh::Step& step) { step.report("loss", 2); }, std::move(options));
  }

  static rh::EvaluationHook make_evaluation(std::int64_t period, const char* subdirectory,
                                            double score) {
    return {rh::every_steps(period), [=] { return rh::Metrics{{"perplexity", score}}; },
            subdirectory};
  }

  std::string get_config_error(const std::function<void()>& action) {
    return get_error_message<rh::ConfigError>(action);
  }

  int evaluation_count = 0;
};

TEST_F(ScoreTest, EachMonitorRejectsNameWithTwoSources) {
  const auto has_choices =
      HasSubstr(R"("loss" has more than one source: choose one of "train/loss", "eval/loss")");
  EXPECT_THAT(get_config_error(
                  [&] { train_with_shared_name({.hooks = {rh::EarlyStoppingHook({"loss"})}}); }),
              has_choices);
  EXPECT_THAT(get_config_error([&] {
                train_with_shared_name(
                    {.hooks = {rh::ReduceOnPlateauHook({.name = "loss", .initial = 1})}});
              }),
              has_choices);
  EXPECT_THAT(
      get_config_error([&] { train_with_shared_name({.keep_best = rh::KeepBest{"loss"}}); }),
      has_choices);
}

TEST_F(ScoreTest, RejectionLosesNoStep) {
  EXPECT_THROW(train_with_shared_name({.keep_best = rh::KeepBest{"loss"}}, 7), rh::ConfigError);
  EXPECT_EQ(rh::latest_checkpoint(run_directory), get_checkpoint_path(7));
}

TEST_F(ScoreTest, EarlyStopBeforeFirstEvaluationIsRejected) {
  EXPECT_THAT(get_config_error([&] {
                train_with_shared_name({.hooks = {rh::EarlyStoppingHook({"loss"})}}, 1000);
              }),
              HasSubstr("\"eval/loss\""));
}

TEST_F(ScoreTest, QualifiedNamesSelectOneSeries) {
  EXPECT_EQ(train_with_shared_name({.hooks = {rh::EarlyStoppingHook({"eval/loss", 2})}}),
            (rh::Outcome{rh::StopReason::finished, 20}));
  run_directory = root / "other";
  EXPECT_EQ(train_with_shared_name({.hooks = {rh::EarlyStoppingHook({"train/loss", 2})}}),
            (rh::Outcome{rh::StopReason::early_stop, 3}));
  EXPECT_THAT(log.warnings, IsEmpty());
}

TEST_F(ScoreTest, TrainPrefixIgnoresEvaluationUnderBareName) {
  const auto step_fn = [](rh::Step& step) {
    if (step.global_step() % 2 == 0) step.report("perplexity", -step.global_step());
  };
  EXPECT_EQ(train(step_fn, {.hooks = {make_evaluation(2, "eval", 9),
                                      rh::EarlyStoppingHook({"train/perplexity", 1}), stop_at(9)}})
                .reason,
            rh::StopReason::finished);
}

TEST_F(ScoreTest, SourcesAreRememberedAcrossRestart) {
  const auto train_until = [&](rh::LambdaHook crash) {
    train({.hooks = {make_evaluation(4, "news", 1), make_evaluation(6, "code", 2),
                     rh::EarlyStoppingHook({"perplexity"}), std::move(crash)},
           .save_checkpoint = rh::every_steps(5)});
  };
  EXPECT_THROW(train_until(crash_at(5)), SimulatedCrash);
  EXPECT_THAT(get_config_error([&] { train_until(crash_at(7)); }),
              HasSubstr(R"("news/perplexity", "code/perplexity")"));
}

TEST_F(ScoreTest, RejectsTwoEvaluationsUnderOneQualifiedName) {
  EXPECT_THAT(get_config_error([&] {
                train({.hooks = {make_evaluation(2, "eval", 1), make_evaluation(3, "eval", 2),
                                 rh::EarlyStoppingHook({"eval/perplexity"})}});
              }),
              HasSubstr("its own subdirectory"));
}

TEST_F(ScoreTest, QualifiedNameIsAvailableWithoutAnotherCurve) {
  for (const int last_step : {3, 5})
    train({.hooks = {make_evaluation(2, "eval", 1),
                     rh::LoggingTensorHook("eval/perplexity", rh::every_steps(4)),
                     stop_at(last_step)},
           .save_summaries = rh::every_steps(4)});
  EXPECT_THAT(log.info_lines, Contains("step 4: eval/perplexity = 1"));
  EXPECT_FALSE(read_tag_steps(run_directory).contains("eval/perplexity"));
}

TEST_F(ScoreTest, MonitorsIgnoreWarmUp) {
  rh::KeepBest keep_best{.name = "score", .warm_up_steps = 3};
  const rh::Outcome outcome =
      train(report_scores(1, {1, 9, 9, 5, 4, 6, 7, 8}),
            {.hooks = {rh::EarlyStoppingHook({.name = "score", .patience = 2, .warm_up_steps = 3})},
             .keep_best = std::move(keep_best)});
  EXPECT_EQ(outcome, (rh::Outcome{rh::StopReason::early_stop, 7}));
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(5));
}

}  // namespace score_table_test
