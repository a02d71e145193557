#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "support/assertions.hpp"
#include "support/files.hpp"
#include "support/saver_fixture.hpp"

namespace transfer_batch_test {

/// Tensors of several pieces, in each layout and with sizes that no piece divides.
struct LargeModel {
  Eigen::VectorXf vector = Eigen::VectorXf::Zero(2'500'003);
  Eigen::MatrixXf matrix = Eigen::MatrixXf::Zero(1201, 1003);
  Eigen::MatrixXd outer = Eigen::MatrixXd::Zero(900, 800);
  std::vector<std::int16_t> small = std::vector<std::int16_t>(7);

  rh::Variables get_variables() {
    rh::Variables variables;
    variables.track("vector", vector);
    variables.track("matrix", matrix);
    variables.track("block", outer.block(3, 5, 801, 703));
    variables.track("small", small);
    return variables;
  }

  void fill_values() {
    std::iota(vector.data(), vector.data() + vector.size(), 0.0F);
    std::iota(matrix.data(), matrix.data() + matrix.size(), 1.0F);
    outer.block(3, 5, 801, 703).setConstant(3);
    small.back() = 9;
  }

  friend bool operator==(const LargeModel&, const LargeModel&) = default;
};

class ThreadCountTest : public SaverFixture {
 protected:
  void SetUp() override { saved.fill_values(); }

  LargeModel saved;
};

TEST_F(ThreadCountTest, FileDoesNotDependOnIt) {
  rh::Saver(saved.get_variables()).save(file_path);
  for (const bool in_place : {false, true}) {
    const fs::path path = root / (in_place ? "in_place" : "renamed");
    rh::Saver(saved.get_variables(), {.in_place = in_place, .thread_count = 3}).save(path);
    EXPECT_TRUE(read_file(path) == read_file(file_path)) << path;
  }
}

TEST_F(ThreadCountTest, RestoresAndResumesEveryLayout) {
  rh::Session(apply_defaults({}, saved.get_variables())).close();
  LargeModel resumed;
  rh::Session(apply_defaults({.storage = {.thread_count = 3}}, resumed.get_variables())).close();
  EXPECT_TRUE(resumed == saved);
  LargeModel restored;
  rh::Saver(restored.get_variables(), {.thread_count = 4}).restore(run_directory);
  EXPECT_TRUE(restored == saved);
}

TEST_F(ThreadCountTest, ThreadsShareTheSnapshotOfAsyncSave) {
  rh::Session(
      apply_defaults({.storage = {.thread_count = 3}, .async_save = true}, saved.get_variables()))
      .close();
  LargeModel restored;
  rh::Saver(restored.get_variables()).restore(run_directory);
  EXPECT_TRUE(restored == saved);
}

TEST_F(ThreadCountTest, ConvertsWhileRestoring) {
  save_value(saved.vector);
  Eigen::VectorXd wider(saved.vector.size());
  rh::Variables variables;
  variables.track("x", wider);
  rh::Saver(variables, {.thread_count = 3}).restore(file_path);
  EXPECT_EQ(wider(2'500'002), 2'500'002);
}

TEST_F(ThreadCountTest, DamageInAnyPieceChangesNothing) {
  rh::Saver(saved.get_variables()).save(file_path);
  const std::string bytes = read_file(file_path);
  LargeModel restored;
  for (const std::size_t offset : {100'000U, 9'000'000U, 19'000'000U}) {
    std::string damaged = bytes;
    damaged.at(offset) ^= 1;
    write_file(file_path, damaged);
    EXPECT_THROW(rh::Saver(restored.get_variables(), {.thread_count = 3}).restore(file_path),
                 rh::DamagedCheckpointError);
  }
  EXPECT_TRUE(restored == LargeModel());
}

TEST_F(ThreadCountTest, NonFiniteValueIsNamedByItsIndex) {
  saved.matrix(1200, 17) = static_cast<float>(infinity);
  EXPECT_THAT(get_error_message<rh::NonFiniteError>([&] {
                rh::Session(apply_defaults({.storage = {.thread_count = 3}}, saved.get_variables()))
                    .close();
              }),
              HasSubstr("\"matrix\" is inf at [1200, 17]"));
}

TEST_F(ThreadCountTest, MustBePositive) {
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] { train({.storage = {.thread_count = 0}}); }),
              HasSubstr("thread_count"));
}

}  // namespace transfer_batch_test
