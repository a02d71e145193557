#include <cstdint>
#include <runhook/checkpoint/checkpoint_search.hpp>
#include <runhook/core/error.hpp>
#include <system_error>

#include "support/assertions.hpp"
#include "support/steps.hpp"

namespace checkpoint_search_test {

Steps list_three_steps() { return {1, 2, 3}; }

rh::CheckpointSearchResult search_three_steps(rh::FunctionRef<void(std::int64_t)> read_step) {
  return rh::find_valid_checkpoint([] { return list_three_steps(); }, read_step);
}

[[noreturn]] void throw_io_error(std::errc code) {
  throw rh::IoError("read", std::make_error_code(code));
}

TEST(CheckpointSearchTest, FallsBackPastDamagedSteps) {
  const rh::CheckpointSearchResult result = search_three_steps([](std::int64_t step) {
    if (step > 1) throw rh::DamagedCheckpointError("damaged");
  });
  EXPECT_EQ(result.valid_step, 1);
  EXPECT_THAT(result.damaged_steps, ElementsAre(3, 2));
}

TEST(CheckpointSearchTest, DoesNotFallBackAfterFailedRead) {
  EXPECT_THROW(search_three_steps([](std::int64_t step) {
                 if (step == 3) throw_io_error(std::errc::io_error);
               }),
               rh::IoError);
}

TEST(CheckpointSearchTest, ThrowsIfMissingFileIsStillListed) {
  EXPECT_THROW(search_three_steps([](std::int64_t /*step*/) {
                 throw_io_error(std::errc::no_such_file_or_directory);
               }),
               rh::IoError);
}

TEST(CheckpointSearchTest, ListsAgainAfterRotation) {
  Steps steps{1};
  const auto read_step = [&](std::int64_t step) {
    if (step == 2) return;
    steps = {2};
    throw_io_error(std::errc::no_such_file_or_directory);
  };
  EXPECT_EQ(rh::find_valid_checkpoint([&] { return steps; }, read_step).valid_step, 2);
}

}  // namespace checkpoint_search_test
