#include <cstdint>
#include <string_view>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/test_hooks.hpp"
#include "support/thread_ranks.hpp"
#include "support/training_fixture.hpp"

namespace run_configuration_test {

class ConfigurationTest : public TrainingFixture {
 protected:
  void SetUp() override {
    train({.hooks = {stop_at(5)},
           .hparams = {{"rate", 0.1}, {"optimizer", "Adam"}, {"dropout", true}}});
  }

  const rh::HParams changed_hparams{{"rate", 0.1000001}, {"optimizer", "Adam"}, {"note", "a|b"}};
};

TEST_F(ConfigurationTest, EqualValuesGiveNoWarning) {
  train({.hooks = {stop_at(7)},
         .hparams = {{"dropout", true}, {"rate", 0.1}, {"optimizer", "Adam"}}});
  EXPECT_THAT(log.warnings, IsEmpty());
}

TEST_F(ConfigurationTest, OneWarningListsEachChange) {
  for (const int last_step : {7, 9})
    train({.hooks = {stop_at(last_step)}, .hparams = changed_hparams});
  EXPECT_THAT(
      log.warnings,
      ElementsAre("the configuration has changed since step 5:\n  \"dropout\": true -> not set\n"
                  "  \"note\": not set -> \"a|b\"\n  \"rate\": 0.1 -> 0.1000001"));
}

TEST_F(ConfigurationTest, SummaryShowsChangeOnceAfterCrash) {
  EXPECT_THROW(train({.hooks = {crash_at(6)}, .hparams = changed_hparams}), SimulatedCrash);
  train({.hooks = {stop_at(7)}, .hparams = changed_hparams});
  EXPECT_THAT(read_tag_steps(run_directory)["configuration_changes"], ElementsAre(6));
}

TEST_F(ConfigurationTest, SummaryEscapesMarkdown) {
  train({.hooks = {stop_at(7)},
         .hparams = changed_hparams,
         .summary_sink = [&](std::string_view /*subdirectory*/) -> rh::SummarySink& {
           return summaries;
         }});
  EXPECT_THAT(summaries.points.at(0).bytes, HasSubstr("| note | not set | \"a&#124;b\" |\n"));
}

TEST_F(ConfigurationTest, OptionMakesChangeAnErrorBeforeAnyFileChanges) {
  EXPECT_THAT(
      get_error_message<rh::ConfigError>([&] {
        train({.hparams = changed_hparams, .resume_from = 0, .allow_changed_hparams = false});
      }),
      HasSubstr("\"rate\": 0.1 -> 0.1000001"));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 5));
}

TEST_F(ConfigurationTest, ErrorReachesEveryRank) {
  const auto run_rank = [&](rh::Coordinator& coordinator) {
    ToyModel replica;
    rh::MonitoredTrainingSession(replica, {.checkpoint_dir = run_directory,
                                           .variables = replica.get_variables(),
                                           .coordinator = &coordinator,
                                           .allow_changed_hparams = false})
        .train();
  };
  EXPECT_THAT(run_on_ranks(2, run_rank), testing::Each(HasSubstr("\"rate\": 0.1 -> not set")));
}

TEST_F(ConfigurationTest, SessionWithoutSaverComparesNothing) {
  train({.hooks = {stop_at(5)}, .save_checkpoint = rh::never()});
  EXPECT_THAT(log.warnings, IsEmpty());
}

class PlateauChangeTest : public TrainingFixture {
 protected:
  /// The score never improves, so the rate is halved in steps 3, 5 and so on.
  double train_until(std::int64_t last_step, double initial, double floor,
                     const char* name = "score") {
    double rate = 0;
    const auto step_fn = [&](rh::Step& step) {
      rate = step.fed("learning_rate", 0.0);
      step.report("score", 1);
    };
    train(
        step_fn,
        {.hooks = {
             rh::ReduceOnPlateauHook(
                 {.name = name, .initial = initial, .factor = 0.5, .patience = 2, .floor = floor}),
             stop_at(last_step)}});
    return rate;
  }
};

TEST_F(PlateauChangeTest, NewInitialValueWins) {
  ASSERT_EQ(train_until(6, 8, 0), 2);
  EXPECT_EQ(train_until(7, 3, 0), 3);
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("learning_rate/initial\": 8 -> 3")));
  EXPECT_EQ(train_until(9, 3, 0), 1.5);
}

TEST_F(PlateauChangeTest, NewFloorWins) {
  ASSERT_EQ(train_until(6, 8, 0), 2);
  EXPECT_EQ(train_until(7, 8, 5), 5);
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("learning_rate/floor\": 0 -> 5")));
}

TEST_F(PlateauChangeTest, ValueOutlastsChangeOfMonitoredName) {
  ASSERT_EQ(train_until(6, 8, 0), 2);
  EXPECT_EQ(train_until(7, 8, 0, "train/score"), 2);
}

}  // namespace run_configuration_test
