#include <cstdint>
#include <string_view>

#include "support/assertions.hpp"
#include "support/files.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace checkpoint_store_test {

class CheckpointStoreTest : public TrainingFixture {
 protected:
  void SetUp() override {
    train({.hooks = {stop_at(5)}, .save_checkpoint = rh::every_steps(1), .max_to_keep = 0});
  }

  void lock_store() {
    store.lock_directory([](std::string_view text) { ADD_FAILURE() << text; });
    store.prepare_for_writing();
  }

  rh::CheckpointStore store{run_directory};
};

TEST_F(CheckpointStoreTest, RejectsRemovalWithoutLock) {
  EXPECT_THROW(store.apply_retention({.max_to_keep = 1}), rh::ConfigError);
  EXPECT_THROW(store.quarantine_steps(0, 5, "abandoned"), rh::ConfigError);
}

TEST_F(CheckpointStoreTest, RetentionKeepsNewestBestAndPeriodicSteps) {
  lock_store();
  store.apply_retention({.max_to_keep = 1, .keep_every = 3, .best_step = 1});
  EXPECT_THAT(store.list_steps(), ElementsAre(0, 1, 3, 5));
}

TEST_F(CheckpointStoreTest, QuarantineKeepsContents) {
  const std::string contents = read_file(store.get_path(4));
  lock_store();
  store.quarantine_steps(4, 9, "abandoned");
  EXPECT_THAT(store.list_steps(), ElementsAre(0, 1, 2, 3));
  EXPECT_EQ(read_file(store.get_path(4) += ".abandoned"), contents);
}

TEST_F(CheckpointStoreTest, RankFileAloneDoesNotCommitStep) {
  store.create_file(6, 0)->publish_file();
  EXPECT_EQ(store.list_steps().back(), 5);
  lock_store();
  EXPECT_FALSE(fs::exists(store.get_path(6, 0)));
}

}  // namespace checkpoint_store_test
