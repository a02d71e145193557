#include <fmt/format.h>

#include <cmath>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/files.hpp"
#include "support/steps.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

namespace monitored_training_session_test {

using MonitoredTrainingSessionTest = TrainingFixture;

TEST_F(MonitoredTrainingSessionTest, OutputsAgreeOnGlobalStepAfterStopAtAnyStep) {
  constexpr std::int64_t step_count = 10;
  for (std::int64_t stop_step = 0; stop_step <= step_count; ++stop_step) {
    run_directory = root / std::to_string(stop_step);
    for (const std::int64_t last_step : {stop_step, step_count}) {
      log.info_lines.clear();
      train({.hooks = {stop_at(last_step), rh::LoggingTensorHook("loss", rh::never())},
             .save_summaries = rh::every_steps(1)});
      EXPECT_EQ(model, ToyModel::train_for_steps(last_step));
      EXPECT_EQ(rh::latest_checkpoint(run_directory), get_checkpoint_path(last_step));
      EXPECT_EQ(read_tag_steps(run_directory)["loss"], make_multiples(1, last_step));
      if (last_step > 0) {
        EXPECT_THAT(log.info_lines.back(), HasSubstr(fmt::format("step {}", last_step)));
      }
    }
  }
}

TEST_F(MonitoredTrainingSessionTest, BorrowedHooksResetForEachRun) {
  rh::EarlyStoppingHook early_stopping({.name = "score", .patience = 2});
  rh::ReduceOnPlateauHook plateau({.name = "score", .initial = 1, .patience = 1});
  rh::CheckpointSaverHook saver({.keep_best = rh::KeepBest{"score"}});
  const auto step_fn = [](rh::Step& step) {
    step.report("score", 2 - step.fed("learning_rate", 0));
  };
  for (const char* name : {"first", "second"}) {
    run_directory = root / name;
    EXPECT_EQ(
        train(step_fn, {.hooks = {std::ref(early_stopping), std::ref(plateau), std::ref(saver)}})
            .global_step,
        3);
    EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(1));
    EXPECT_THAT(log.info_lines.back(), HasSubstr("reduced to 0.01"));
  }
}

TEST_F(MonitoredTrainingSessionTest, WorkerRestoresChiefCheckpointWithoutWriting) {
  ToyModel worker_model;
  DirectoryTree chief_tree;
  clock.on_sleep = [&] {
    train({.hooks = {stop_at(4)}});
    chief_tree = read_directory_tree(run_directory);
  };
  rh::MonitoredTrainingSession(
      worker_model,
      apply_defaults({.hooks = {stop_at(6)}, .is_chief = false, .chief_only_hooks = {crash_at(5)}},
                     worker_model.get_variables()))
      .train();
  EXPECT_EQ(worker_model, ToyModel::train_for_steps(6));
  EXPECT_EQ(read_directory_tree(run_directory), chief_tree);
}

TEST_F(MonitoredTrainingSessionTest, WorkerTimesOutWithoutChief) {
  EXPECT_THAT(
      get_error_message<rh::CheckpointError>([&] { train({.is_chief = false, .max_wait = 1s}); }),
      HasSubstr("max_wait"));
}

class TrainingOptionsTest : public TrainingFixture {
 protected:
  std::string get_config_error(rh::TrainingOptions options) {
    return get_error_message<rh::ConfigError>(
        [&] { rh::MonitoredTrainingSession(model, std::move(options)); });
  }

  rh::Variables variables = model.get_variables();
};

TEST_F(TrainingOptionsTest, RejectsDuplicateHookStateName) {
  EXPECT_THAT(get_config_error({.hooks = {CountingHook("a"), CountingHook("a")}}),
              HasSubstr("\"a\""));
}

TEST_F(TrainingOptionsTest, RejectsHookListedTwice) {
  CountingHook hook("count");
  EXPECT_THAT(get_config_error({.hooks = {std::ref(hook), std::ref(hook)}}), HasSubstr("twice"));
}

TEST_F(TrainingOptionsTest, RejectsCheckpointDirWithoutVariables) {
  EXPECT_THAT(get_config_error({.checkpoint_dir = run_directory}), HasSubstr("variables"));
}

TEST_F(TrainingOptionsTest, RejectsSaveCheckpointWithoutCheckpointDir) {
  EXPECT_THAT(get_config_error({.variables = variables, .save_checkpoint = rh::every_steps(1)}),
              HasSubstr("checkpoint_dir"));
}

TEST_F(TrainingOptionsTest, RejectsSummarySaverWithoutSummaryDir) {
  EXPECT_THAT(get_config_error({.hooks = {rh::SummarySaverHook()}}), HasSubstr("summary_dir"));
}

TEST_F(TrainingOptionsTest, RejectsMaxToKeepWithCustomSaver) {
  EXPECT_THAT(get_config_error({.checkpoint_dir = run_directory,
                                .variables = variables,
                                .hooks = {rh::CheckpointSaverHook()},
                                .max_to_keep = 5}),
              HasSubstr("max_to_keep"));
}

TEST_F(TrainingOptionsTest, RejectsSecondSaver) {
  EXPECT_THAT(get_config_error({.checkpoint_dir = run_directory,
                                .variables = variables,
                                .hooks = {rh::CheckpointSaverHook(), rh::CheckpointSaverHook()}}),
              HasSubstr("only one"));
}

TEST_F(TrainingOptionsTest, RejectsKeepBestWhenSavingIsDisabled) {
  EXPECT_THAT(get_config_error({.save_checkpoint = rh::never(), .keep_best = rh::KeepBest{"loss"}}),
              HasSubstr("never()"));
}

/// The parameter selects `MonitoredTrainingSession` (true) or `MonitoredSession` (false).
class CustomSaverTest : public Parameterized<TrainingFixture, bool> {
 protected:
  void SetUp() override {
    const rh::HParams hparams{{"rate", 0.5}, {"name", "a|b"}};
    for (const int last_step : {25, 45, 45}) {
      rh::HookList hooks{rh::CheckpointSaverHook({.when = rh::every_steps(10), .max_to_keep = 0}),
                         stop_at(last_step)};
      if (GetParam()) {
        train({.hooks = std::move(hooks), .hparams = hparams});
      } else {
        rh::MonitoredSession(model, {.checkpoint_dir = run_directory,
                                     .variables = model.get_variables(),
                                     .hooks = std::move(hooks),
                                     .log = log.make_sink(),
                                     .hparams = hparams})
            .train();
      }
    }
  }
};

TEST_P(CustomSaverTest, DeterminesSavedSteps) {
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 10, 20, 25, 30, 40, 45));
}

TEST_P(CustomSaverTest, WritesRunDescriptionOnce) {
  EXPECT_THAT(read_tag_steps(run_directory)["description"], ElementsAre(0));
  EXPECT_THAT(read_tag_steps(run_directory)["_hparams_/session_start_info"], ElementsAre(0));
}

INSTANTIATE_TEST_SUITE_P(, CustomSaverTest, testing::Bool(), [](const auto& param_info) {
  return param_info.param ? "MonitoredTrainingSession" : "MonitoredSession";
});

TEST_F(MonitoredTrainingSessionTest, RunDescriptionContainsMarkdownTables) {
  train({.hooks = {stop_at(0)},
         .hparams = {{"rate", 0.5}, {"name", "a|b"}},
         .summary_sink = [&](std::string_view) -> rh::SummarySink& { return summaries; }});
  EXPECT_THAT(summaries.points.at(0).bytes, AllOf(HasSubstr("| weights | F64 | [2, 3] | 48 |"),
                                                  HasSubstr("| name | a&#124;b |")));
}

/// Compares interrupted runs that use every built-in hook with an uninterrupted reference run.
class AllHooksTest : public TrainingFixture {
 protected:
  void SetUp() override {
    expected_outcome = train_with_all_hooks(run_directory, {});
    expected_model = model;
    ASSERT_EQ(expected_outcome.reason, rh::StopReason::early_stop);
  }

  rh::Outcome train_with_all_hooks(const fs::path& directory, rh::HookList hooks) {
    const rh::BatchSampler sampler({.examples = 10, .batch_size = 3});
    const auto step_fn = [&](rh::Step& step) {
      model(step);
      model.weights(0, 0) +=
          step.fed("momentum", 0) * static_cast<double>(sampler.batch(step.global_step())[0]);
    };
    const auto evaluate_model = [this] {
      return rh::Metrics{{"score", std::abs(model.weights(0, 0) - 1.5)}};
    };
    hooks.append(
        {stop_at(200), rh::NanTensorHook({"loss", "weights"}), rh::StopOnSignalHook(),
         rh::TimeLimitHook(1h),
         rh::FeedFnHook("momentum", rh::warm_up(5, rh::cosine_decay(0.1, 30))),
         rh::EvaluationHook(sampler.every_epochs(), evaluate_model),
         rh::EarlyStoppingHook({.name = "score", .patience = 5}),
         rh::ReduceOnPlateauHook({.name = "score", .initial = 0.1, .factor = 0.5, .patience = 2}),
         rh::AverageOverRanksHook("loss", rh::every_steps(2)),
         rh::LoggingTensorHook("loss", rh::every_steps(5)), rh::ProgressBarHook({.last_step = 200}),
         rh::ProfilerHook(), rh::FinalOpsHook([] {}),
         rh::CsvLogHook({.names = {"loss", "score", "rare"}, .when = rh::every_steps(4)})});
    return train(step_fn, {.checkpoint_dir = directory,
                           .hooks = std::move(hooks),
                           .save_checkpoint = rh::every_steps(5),
                           .max_to_keep = 2,
                           .keep_best = rh::KeepBest{"score"},
                           .listeners = {rh::MirrorListener({fs::path(directory) += "-mirror"})}});
  }

  void expect_match_with_reference(const fs::path& directory, const rh::Outcome& outcome) {
    SCOPED_TRACE(directory.string());
    EXPECT_EQ(outcome, expected_outcome);
    EXPECT_EQ(model, expected_model);
    EXPECT_EQ(rh::best_checkpoint(directory).value().filename(),
              rh::best_checkpoint(run_directory).value().filename());
    EXPECT_EQ(read_file(directory / "log.csv"), read_file(run_directory / "log.csv"));
    EXPECT_EQ(read_tag_steps(directory / "eval"), read_tag_steps(run_directory / "eval"));
  }

  rh::Outcome expected_outcome;
  ToyModel expected_model;
};

TEST_F(AllHooksTest, PreemptionAfterEveryStepMatchesReference) {
  const auto raise_signal = [](rh::SessionRunContext&) { ASSERT_EQ(std::raise(SIGTERM), 0); };
  rh::Outcome outcome{rh::StopReason::preempted};
  while (outcome.reason == rh::StopReason::preempted)
    outcome = train_with_all_hooks(root / "preempted",
                                   {rh::on_before_run(rh::every_steps(1), raise_signal)});
  expect_match_with_reference(root / "preempted", outcome);
}

TEST_F(AllHooksTest, CrashAtAnyStepMatchesReference) {
  for (std::int64_t crash_step = 0; crash_step < expected_outcome.global_step; ++crash_step) {
    const fs::path directory = root / std::to_string(crash_step);
    EXPECT_THROW(train_with_all_hooks(directory, {crash_at(crash_step)}), SimulatedCrash);
    expect_match_with_reference(directory, train_with_all_hooks(directory, {}));
  }
}

}  // namespace monitored_training_session_test
