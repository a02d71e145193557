#include <filesystem>
#include <vector>

#include "support/assertions.hpp"
#include "support/event_files.hpp"
#include "support/files.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace earlier_curves_test {

class EarlierCurvesTest : public TrainingFixture {
 protected:
  void train_without_saver(std::int64_t last_step) {
    train({.checkpoint_dir = root / "unused",
           .hooks = {stop_at(last_step)},
           .save_checkpoint = rh::never(),
           .save_summaries = rh::every_steps(1),
           .summary_dir = run_directory});
  }

  void train_with_saver(const char* checkpoint_directory, std::int64_t last_step) {
    train({.checkpoint_dir = root / checkpoint_directory,
           .hooks = {stop_at(last_step)},
           .save_summaries = rh::every_steps(1),
           .summary_dir = run_directory});
  }

  /// Expects the curve of a 3-step run, and that of an earlier 5-step run in a subdirectory.
  void expect_separate_curves() {
    EXPECT_EQ(read_tag_steps(run_directory)["loss"], make_multiples(1, 3));
    std::vector<Steps> earlier_curves;
    for (const auto& entry : fs::directory_iterator(run_directory)) {
      if (entry.is_directory()) earlier_curves.push_back(read_tag_steps(entry.path())["loss"]);
    }
    EXPECT_THAT(earlier_curves, ElementsAre(make_multiples(1, 5)));
    EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("previous-")));
  }
};

TEST_F(EarlierCurvesTest, AreMovedBySessionWithoutSaver) {
  train_without_saver(5);
  train_without_saver(3);
  expect_separate_curves();
}

TEST_F(EarlierCurvesTest, AreMovedBySessionWithSaver) {
  train_with_saver("first", 5);
  train_with_saver("second", 3);
  expect_separate_curves();
  EXPECT_THAT(read_tag_steps(run_directory)["description"], ElementsAre(0));
}

TEST_F(EarlierCurvesTest, OfSessionWithoutSaverAreMovedBySessionWithSaver) {
  train_without_saver(5);
  train_with_saver("second", 3);
  expect_separate_curves();
}

TEST_F(EarlierCurvesTest, OfResumableRunAreProtectedFromSessionWithoutSaver) {
  train_with_saver("first", 5);
  EXPECT_THROW(train_without_saver(3), rh::ConfigError);
  EXPECT_EQ(read_tag_steps(run_directory)["loss"], make_multiples(1, 5));
}

TEST_F(EarlierCurvesTest, StayIfNoTagIsShared) {
  rh::SummaryWriter(run_directory).scalar("baseline", 1, 100);
  train_without_saver(3);
  EXPECT_THAT(read_tag_steps(run_directory)["baseline"], ElementsAre(100));
  EXPECT_THAT(log.warnings, IsEmpty());
}

TEST_F(EarlierCurvesTest, AreMovedIfFirstOverlapFollowsRestart) {
  rh::SummaryWriter(run_directory).scalar("rare", 1, 7);
  for (const std::int64_t last_step : {5, 10}) train_with_saver("checkpoints", last_step);
  EXPECT_THAT(read_tag_steps(run_directory)["rare"], ElementsAre(7));
}

}  // namespace earlier_curves_test
