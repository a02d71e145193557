#include <cstdint>
#include <optional>

#include "support/assertions.hpp"
#include "support/files.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

namespace checkpoint_watcher_test {

class CheckpointWatcherTest : public TrainingFixture {
 protected:
  void train_to(std::int64_t last_step) {
    train(
        {.hooks = {stop_at(last_step)}, .save_checkpoint = rh::every_steps(10), .max_to_keep = 2});
  }

  std::optional<std::int64_t> restore_next() {
    return watcher.restore_next(replica.get_variables());
  }

  ToyModel replica;
  rh::CheckpointWatcher watcher{run_directory,
                                {.timeout = 5s, .log = log.make_sink(), .clock = &clock}};
};

TEST_F(CheckpointWatcherTest, WaitsForFirstCheckpoint) {
  clock.on_sleep = [&] { train_to(10); };
  EXPECT_EQ(restore_next(), 0);
}

TEST_F(CheckpointWatcherTest, SkipsCorruptCheckpointAfterRotation) {
  train_to(10);
  ASSERT_EQ(restore_next(), 0);
  train_to(40);
  flip_last_bit(get_checkpoint_path(30));
  EXPECT_EQ(restore_next(), 40);
  EXPECT_EQ(replica, ToyModel::train_for_steps(40));
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("00000030")));
}

TEST_F(CheckpointWatcherTest, ReturnsNulloptAfterTimeout) {
  train_to(0);
  ASSERT_EQ(restore_next(), 0);
  const rh::TimePoint start_time = clock.time;
  EXPECT_EQ(restore_next(), std::nullopt);
  EXPECT_EQ(clock.time - start_time, 5s);
}

TEST_F(CheckpointWatcherTest, NewestOnlySkipsOlderCheckpoints) {
  train_to(40);
  EXPECT_EQ(rh::CheckpointWatcher(run_directory, {.newest_only = true})
                .restore_next(replica.get_variables()),
            40);
}

}  // namespace checkpoint_watcher_test
