#include <optional>
#include <vector>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace listing_test {

using ListingTest = TrainingFixture;

TEST_F(ListingTest, ListsCheckpointsInStepOrder) {
  train({.hooks = {stop_at(10)}, .save_checkpoint = rh::every_steps(5)});
  const std::vector<rh::Checkpoint> checkpoints = rh::list_checkpoints(run_directory);
  ASSERT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 5, 10));
  EXPECT_EQ(checkpoints[1].path, get_checkpoint_path(5));
}

TEST_F(ListingTest, LatestCheckpointHasHighestStep) {
  train({.hooks = {stop_at(10)}, .save_checkpoint = rh::every_steps(5)});
  EXPECT_EQ(rh::latest_checkpoint(run_directory), get_checkpoint_path(10));
}

TEST_F(ListingTest, MissingDirectoryHasNoCheckpoints) {
  EXPECT_THAT(rh::list_checkpoints(run_directory), IsEmpty());
  EXPECT_EQ(rh::latest_checkpoint(run_directory), std::nullopt);
}

TEST_F(ListingTest, BestCheckpointIgnoresSubdirectories) {
  train(report_scores(1, {1, 2}), {.hooks = {stop_at(2)}, .keep_best = rh::KeepBest{"score"}});
  ASSERT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(1));
  EXPECT_EQ(rh::best_checkpoint(root), std::nullopt);
}

}  // namespace listing_test
