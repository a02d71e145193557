#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/files.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/thread_ranks.hpp"
#include "support/training_fixture.hpp"

namespace best_keeper_test {

/// "loss" is lowest at step 2 and then at step 5, and "accuracy" highest at step 3.
class BestKeeperTest : public TrainingFixture {
 protected:
  void train_until(std::int64_t last_step, rh::TrainingOptions options) {
    const auto step_fn = [&](rh::Step& step) {
      const auto index = static_cast<std::size_t>(step.global_step());
      step.report("loss", losses.at(index));
      step.report("accuracy", index == 2 ? 0.9 : 0.5);
    };
    options.hooks.add(stop_at(last_step));
    options.save_checkpoint = rh::every_steps(1);
    options.max_to_keep = options.max_to_keep.value_or(3);
    train(step_fn, std::move(options));
  }

  void damage_step(std::int64_t step) const { flip_last_bit(get_checkpoint_path(step)); }

  std::vector<double> losses{5, 2, 6, 4, 1, 7, 3, 8, 9, 9, 9, 0};
  const rh::KeepBest lowest_loss{"loss"};
  const rh::KeepBest highest_accuracy{"accuracy", rh::Mode::max};
};

TEST_F(BestKeeperTest, GoingBackChoosesAmongRemainingFiles) {
  train_until(6, {.keep_best = lowest_loss});
  ASSERT_THAT(list_checkpoint_steps(run_directory), ElementsAre(4, 5, 6));
  train_until(4, {.keep_best = lowest_loss, .resume_from = 4});
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(4));
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("step 2, is missing or damaged")));

  losses[4] = 10;
  train_until(11, {.keep_best = lowest_loss, .resume_from = 4});
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(7));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(7, 9, 10, 11));
}

TEST_F(BestKeeperTest, DamagedBestFileGivesWayToNextBest) {
  train_until(8, {.keep_best = lowest_loss});
  damage_step(5);
  train_until(11, {.keep_best = lowest_loss});
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(7));
  EXPECT_TRUE(fs::exists(get_checkpoint_path(5) += ".damaged"));
}

TEST_F(BestKeeperTest, DamagedBestFileIsFetchedFromMirror) {
  const auto train_with_mirror = [&](std::int64_t last_step) {
    train_until(last_step,
                {.keep_best = lowest_loss, .listeners = {rh::MirrorListener({root / "mirror"})}});
  };
  train_with_mirror(8);
  damage_step(5);
  train_with_mirror(9);
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(5));
  EXPECT_NO_THROW(rh::verify_checkpoint(get_checkpoint_path(5)));
}

TEST_F(BestKeeperTest, ChangedScoreTakesEffectWithoutAStep) {
  train_until(5, {.keep_best = lowest_loss});
  train_until(5, {.keep_best = highest_accuracy});
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(3));
  train_until(5, {.keep_best = rh::KeepBest{"train/loss"}});
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(5));
}

TEST_F(BestKeeperTest, ChangedScoreIncludesFinalEvaluation) {
  const auto evaluate = [] { return rh::Metrics{{"bleu", 1}}; };
  for (const rh::KeepBest& keep_best : {lowest_loss, rh::KeepBest{"bleu"}})
    train_until(
        7, {.hooks = {rh::EvaluationHook(rh::every_steps(100), evaluate)}, .keep_best = keep_best});
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(7));
}

TEST_F(BestKeeperTest, FormerBestOutlastsChangedOptionsInBothDirectories) {
  const auto train_with_mirror = [&](std::int64_t last_step,
                                     std::optional<rh::KeepBest> keep_best) {
    train_until(last_step, {.max_to_keep = 1,
                            .keep_best = std::move(keep_best),
                            .listeners = {rh::MirrorListener({root / "mirror"})}});
  };
  train_with_mirror(3, highest_accuracy);
  train_with_mirror(7, lowest_loss);
  train_with_mirror(9, std::nullopt);
  train_with_mirror(12, std::nullopt);
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(3, 5, 12));
  EXPECT_THAT(list_checkpoint_steps(root / "mirror"), ElementsAre(3, 5, 12));
  EXPECT_THAT(log.warnings,
              Contains(HasSubstr(R"("keep_best/score": max of "accuracy" -> min of "loss")")));
}

TEST_F(BestKeeperTest, ExtendedWarmUpExcludesEarlierBest) {
  train_until(8, {.keep_best = lowest_loss});
  train_until(11, {.keep_best = rh::KeepBest{.name = "loss", .warm_up_steps = 5}});
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(7));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(5, 7, 9, 10, 11));
}

TEST_F(BestKeeperTest, ReplacementUsesMeanOverRanks) {
  const auto train_on_ranks = [&](std::int64_t last_step) {
    const auto run_rank = [&](rh::Coordinator& coordinator) {
      ToyModel replica;
      // The chief alone would prefer step 2 to step 3.
      const auto step_fn =
          report_scores(1, coordinator.rank() == 0 ? std::vector<double>{0, 1, 2, 9}
                                                   : std::vector<double>{0, 8, 3, 9});
      rh::MonitoredTrainingSession(
          step_fn, {.checkpoint_dir = run_directory,
                    .variables = replica.get_variables(),
                    .hooks = {stop_at(last_step)},
                    .save_checkpoint = rh::every_steps(1),
                    .keep_best = rh::KeepBest{"score"},
                    .coordinator = &coordinator,
                    .log = [](rh::LogLevel /*level*/, std::string_view /*text*/) {}})
          .train();
    };
    EXPECT_THAT(run_on_ranks(2, run_rank), testing::Each(""));
  };
  train_on_ranks(3);
  damage_step(1);
  train_on_ranks(4);
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(3));
}

}  // namespace best_keeper_test
