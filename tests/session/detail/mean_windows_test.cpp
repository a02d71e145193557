#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "support/assertions.hpp"
#include "support/files.hpp"
#include "support/test_hooks.hpp"
#include "support/thread_ranks.hpp"
#include "support/training_fixture.hpp"

namespace mean_windows_test {

class MeanTest : public TrainingFixture {
 protected:
  /// Step n accumulates n and 2n + 0.1, with the weights 1 and 3.
  static void accumulate_micro_batches(rh::Step& step) {
    const auto n = static_cast<double>(step.global_step() + 1);
    step.accumulate("loss", n);
    step.accumulate("loss", 2 * n + 0.1, 3);
  }

  static void accumulate_step_number(rh::Step& step) {
    step.accumulate("n", step.global_step() + 1);
  }

  /// The chief's log. Rank r accumulates "loss" = r with weight r + 1, and only the last has
  /// "rare", in step 3.
  std::vector<std::string> train_on_ranks(std::int64_t last_step, std::int64_t agree_every) {
    LogRecorder chief_log;
    const auto run_rank = [&](rh::Coordinator& coordinator) {
      const int rank = coordinator.rank();
      ToyModel replica;
      const auto step_fn = [&](rh::Step& step) {
        if (rank == 2 && step.global_step() == 2) step.accumulate("rare", 7);
        if (step.global_step() > 3)
          step.accumulate("loss", rank + step.global_step() + 1, rank + 1);
      };
      rh::MonitoredTrainingSession(
          step_fn, {.checkpoint_dir = run_directory,
                    .variables = replica.get_variables(),
                    .hooks = {rh::LoggingTensorHook({"loss", "rare"}, rh::every_steps(8)),
                              stop_at(last_step)},
                    .coordinator = &coordinator,
                    .log = rank == 0 ? chief_log.make_sink() : rh::LogSink()})
          .train();
    };
    EXPECT_THAT(run_on_ranks(3, run_rank, agree_every), testing::Each(""));
    return chief_log.info_lines;
  }
};

TEST_F(MeanTest, StepValueIsWeightedMeanOfCalls) {
  double loss = 0;
  const auto step_fn = [](rh::Step& step) {
    for (const int value : {1, 2, 3}) step.accumulate("loss", value);
    step.accumulate("loss", 10.0F, 2);
  };
  const auto read_loss = [&](rh::SessionRunContext& context) {
    loss = context.values().scalar("loss");
  };
  run_hooks(step_fn, {rh::on_after_run(rh::every_steps(1), read_loss), stop_at(2)});
  EXPECT_EQ(loss, 26.0 / 5);
}

TEST_F(MeanTest, EachOutputHasItsOwnWindow) {
  run_hooks(accumulate_step_number,
            {rh::LoggingTensorHook("n", rh::every_steps(4)),
             rh::LoggingTensorHook("n", rh::every_steps(3)),
             rh::SummarySaverHook({.when = rh::every_steps(2)}), stop_at(7)});
  EXPECT_THAT(log.info_lines,
              ElementsAre("step 1: n = 1", "step 1: n = 1", "step 3: n = 2", "step 4: n = 2.5",
                          "step 6: n = 5", "step 7: n = 6", "step 7: n = 7"));
  std::vector<double> means;
  means.reserve(summaries.points.size());
  for (const auto& point : summaries.points) means.push_back(point.values.at(0));
  EXPECT_THAT(means, ElementsAre(1, 1.5, 3.5, 5.5, 7));
}

TEST_F(MeanTest, IncludesValuesOfStepsWithoutOutput) {
  const auto step_fn = [](rh::Step& step) {
    if (step.global_step() % 3 == 1) step.accumulate("return", step.global_step() + 1);
  };
  run_hooks(step_fn, {rh::LoggingTensorHook("return", rh::every_steps(10)), stop_at(10)});
  EXPECT_THAT(log.info_lines, ElementsAre("step 10: return = 5 (step 8)"));
}

TEST_F(MeanTest, CsvIsUnchangedByCrashesAndOtherWindows) {
  const auto train_until = [&](rh::HookList hooks) {
    hooks.append({rh::CsvLogHook("loss", rh::every_steps(7)), stop_at(21)});
    train(accumulate_micro_batches,
          {.hooks = std::move(hooks), .save_checkpoint = rh::every_steps(3)});
  };
  train_until({});
  const std::string expected = read_file(run_directory / "log.csv");
  EXPECT_THAT(expected, HasSubstr("\n14,19.32"));
  run_directory = root / "crashed";
  for (const int step : {4, 10, 13, 20})
    EXPECT_THROW(
        train_until({crash_at(step), rh::LoggingTensorHook("loss", rh::every_steps(step / 2))}),
        SimulatedCrash);
  train_until({});
  EXPECT_EQ(read_file(run_directory / "log.csv"), expected);
}

TEST_F(MeanTest, LastStepOutputResetsNothing) {
  for (const int last_step : {6, 10})
    train(accumulate_step_number,
          {.hooks = {rh::LoggingTensorHook("n", rh::every_steps(10)), stop_at(last_step)}});
  EXPECT_EQ(log.info_lines.back(), "step 10: n = 5.5");
}

TEST_F(MeanTest, RollbackDiscardsRepeatedSteps) {
  const auto step_fn = [](rh::Step& step) {
    step.accumulate("n", step.global_step() == 4 && step.recoveries() == 0
                             ? quiet_nan
                             : static_cast<double>(step.global_step() + 1));
  };
  train(step_fn, {.hooks = {rh::NanTensorHook({.names = "n", .on_nan = rh::OnNan::roll_back}),
                            rh::LoggingTensorHook("n", rh::every_steps(6)), stop_at(6)},
                  .save_checkpoint = rh::every_steps(3)});
  EXPECT_EQ(log.info_lines.back(), "step 6: n = 3.5");
}

TEST_F(MeanTest, StepThatDoesNotCountAddsNothing) {
  const auto step_fn = [](rh::Step& step) {
    accumulate_step_number(step);
    if (step.global_step() == 3) step.signal_end_of_input();
  };
  run_hooks(step_fn, {rh::LoggingTensorHook("n", rh::never())});
  EXPECT_EQ(log.info_lines.back(), "step 3: n = 2");
}

TEST_F(MeanTest, NanGuardSeesEveryCall) {
  const auto step_fn = [](rh::Step& step) {
    step.accumulate("loss", step.global_step() == 4 ? infinity : 1);
    step.accumulate("loss", 1);
  };
  EXPECT_EQ(get_error_message<rh::NonFiniteError>(
                [&] { run_hooks(step_fn, {rh::NanTensorHook("loss")}); }),
            "step 5: \"loss\" is inf");
}

TEST_F(MeanTest, ZeroWeightAddsNothing) {
  const auto step_fn = [](rh::Step& step) {
    step.accumulate("loss", 3);
    step.accumulate("loss", quiet_nan, 0);
  };
  run_hooks(step_fn, {rh::LoggingTensorHook("loss", rh::never()), stop_at(1)});
  EXPECT_THAT(log.info_lines, ElementsAre("step 1: loss = 3"));
}

TEST_F(MeanTest, RejectsInvalidWeight) {
  for (const double weight : {-1.0, infinity, quiet_nan}) {
    EXPECT_THAT(get_error_message<rh::ConfigError>([&] {
                  run_hooks([&](rh::Step& step) { step.accumulate("loss", 1, weight); }, {});
                }),
                HasSubstr("\"loss\" is accumulated with a weight of"));
  }
}

TEST_F(MeanTest, RanksAreWeightedAndMayOmitNames) {
  for (const int agree_every : {1, 4, 100}) {
    run_directory = root / std::to_string(agree_every);
    train_on_ranks(6, agree_every);
    // The steps 5 to 8 have a mean of 6.5, and the ranks one of (0 + 2 + 6) / 6.
    EXPECT_THAT(train_on_ranks(8, agree_every).back(),
                HasSubstr("step 8: loss = 7.83333, rare = 7"))
        << agree_every;
  }
}

TEST_F(MeanTest, ChiefOnlyOutputHasMeanOverRanksFromItsFirstRow) {
  const auto run_rank = [&](rh::Coordinator& coordinator) {
    ToyModel replica;
    const auto step_fn = [&](rh::Step& step) {
      if (step.global_step() % 3 == 2) step.accumulate("late", 10 * coordinator.rank());
    };
    rh::MonitoredTrainingSession(step_fn,
                                 {.checkpoint_dir = run_directory,
                                  .variables = replica.get_variables(),
                                  .hooks = {rh::CsvLogHook("late", rh::every_steps(3)), stop_at(7)},
                                  .coordinator = &coordinator})
        .train();
  };
  EXPECT_THAT(run_on_ranks(2, run_rank), testing::Each(""));
  EXPECT_EQ(read_file(run_directory / "log.csv"), "step,\"late\"\n3,5\n6,5\n");
}

TEST_F(MeanTest, MonitorSeesOnlyMeansOverAllRanks) {
  const auto run_rank = [&](rh::Coordinator& coordinator) {
    const auto step_fn = [&](rh::Step& step) {
      step.accumulate("loss", step.global_step() * (2 * coordinator.rank() - 1));
    };
    rh::MonitoredSession session(step_fn,
                                 {.hooks = {rh::EarlyStoppingHook({"loss", 2})},
                                  .coordinator = &coordinator,
                                  .log = [](rh::LogLevel /*level*/, std::string_view /*text*/) {}});
    EXPECT_EQ(session.train(), (rh::Outcome{rh::StopReason::early_stop, 12}));
  };
  EXPECT_THAT(run_on_ranks(2, run_rank, 4), testing::Each(""));
}

}  // namespace mean_windows_test
