#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <utility>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/files.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace checkpoint_saver_hook_test {

using CheckpointSaverHookTest = TrainingFixture;

TEST_F(CheckpointSaverHookTest, SavesEveryStepThatExceedsInterval) {
  train([&](rh::Step& /*step*/) { clock.time += 1h; }, {.hooks = {stop_at(3)}});
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 1, 2, 3));
}

TEST_F(CheckpointSaverHookTest, IntervalExcludesSaveDuration) {
  train([&](rh::Step& /*step*/) { clock.time += 1min; },
        {.hooks = {stop_at(25),
                   BeforeCheckpointHook([&](std::int64_t /*step*/) { clock.time += 1h; })}});
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 10, 20, 25));
}

TEST_F(CheckpointSaverHookTest, RotationPreservesBestCheckpoint) {
  train(report_scores(100, {1, 2, 2, 2, 2, 2, 2, 2, 2, 2}),
        {.hooks = {stop_at(1000)},
         .save_checkpoint = rh::every_steps(100),
         .max_to_keep = 2,
         .keep_best = rh::KeepBest{"score"}});
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(100, 900, 1000));
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(100));
}

TEST_F(CheckpointSaverHookTest, RetainsMultiplesOfKeepEvery) {
  train({.hooks = {stop_at(50)},
         .save_checkpoint = rh::every_steps(7),
         .max_to_keep = 2,
         .keep_every = 20});
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 20, 40, 49, 50));
}

TEST_F(CheckpointSaverHookTest, CheckpointIsIndependentOfHookOrder) {
  std::array order{0, 1, 2};
  std::set<std::string> checksums;
  do {
    run_directory = root / fmt::format("{}{}", order[0], order[1]);
    rh::HookList hooks;
    for (const int hook_index : order) {
      if (hook_index == 0) hooks.add(rh::CheckpointSaverHook({.when = rh::every_steps(1)}));
      if (hook_index == 1)
        hooks.add(
            rh::ReduceOnPlateauHook({.name = "loss", .initial = 1, .factor = 0.9, .patience = 1}));
      if (hook_index == 2) hooks.add(rh::EarlyStoppingHook({.name = "loss", .patience = 4}));
    }
    const rh::Outcome outcome = train({.hooks = std::move(hooks)});
    checksums.insert(rh::CheckpointReader(get_checkpoint_path(outcome.global_step - 1))
                         .metadata()
                         .at("runhook.data_crc32c"));
  } while (std::next_permutation(order.begin(), order.end()));
  EXPECT_EQ(checksums.size(), 1U);
}

/// Crashes at step 4. The best score is at step 3 until step 12 improves on it.
class KeepBestTest : public TrainingFixture {
 protected:
  void SetUp() override { ASSERT_THROW(train_with_hooks({crash_at(4)}), SimulatedCrash); }

  void train_with_hooks(rh::HookList hooks) {
    train(report_scores(3, {0.10, quiet_nan, 0.30, 0.05}),
          {.hooks = std::move(hooks), .max_to_keep = 1, .keep_best = rh::KeepBest{"score"}});
  }
};

TEST_F(KeepBestTest, RestoresBestScoreAfterCrash) {
  const std::string best_bytes = read_file(get_checkpoint_path(3));
  train_with_hooks({stop_at(10)});
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(3));
  EXPECT_EQ(read_file(get_checkpoint_path(3)), best_bytes);
}

TEST_F(KeepBestTest, RemovesSupersededBestCheckpoint) {
  train_with_hooks({stop_at(10)});
  train_with_hooks({stop_at(13)});
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(12, 13));
}

}  // namespace checkpoint_saver_hook_test
