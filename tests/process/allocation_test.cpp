// A separate program, because it replaces the global allocator.

#include <Eigen/Core>
#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <functional>
#include <new>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/files.hpp"
#include "support/simulated_file_system.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace {
std::size_t allocation_count = 0;
std::size_t max_allocation_size = 0;
}  // namespace

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocation_count;
  max_allocation_size = std::max(max_allocation_size, size);
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}

namespace allocation_test {

/// Provides a session in which no hook has output between steps 2 and 99.
class FastPathTest : public TrainingFixture {
 protected:
  rh::TrainingOptions make_options() {
    file_system.interceptor = [this](std::string_view /*operation*/, std::string_view /*path*/) {
      ++file_operation_count;
      return std::error_code();
    };
    return apply_defaults(
        {.checkpoint_dir = "run",
         .hooks = {stop_at(1000), rh::NanTensorHook({"weights", "gradient"}),
                   rh::LoggingTensorHook("gradient", rh::every_steps(100)),
                   rh::FeedFnHook("rate", rh::cosine_decay(1, 1000)), rh::StopOnSignalHook()},
         .storage = file_system.get_storage()});
  }

  void report_values(rh::Step& step) {
    step.report("a name too long for the small string optimization", step.fed("rate", 0.0));
    step.report("gradient", model.weights);
    for (int i = 1; i <= 3; ++i)
      step.accumulate("another name that is too long for a small string", 1, i);
  }

  /// Calls `run_step` 100 times. Calls 2 to 99 must not allocate or access a file.
  void expect_no_overhead(const std::function<void()>& run_step) {
    run_step();
    const auto initial_counts = std::pair(allocation_count, file_operation_count);
    for (int step = 2; step <= 99; ++step) run_step();
    EXPECT_EQ(std::pair(allocation_count, file_operation_count), initial_counts);
    run_step();  // Step 100 logs, which verifies that allocations are counted.
    EXPECT_GT(allocation_count, initial_counts.first);
  }

  SimulatedFileSystem file_system;
  int file_operation_count = 0;
};

TEST_F(FastPathTest, FunctorStepHasNoAllocationOrFileAccess) {
  rh::MonitoredTrainingSession session([&](rh::Step& step) { report_values(step); },
                                       make_options());
  expect_no_overhead([&] { session.run(); });
  EXPECT_EQ(session.close().global_step, 100);
}

TEST_F(FastPathTest, CallerOwnedStepHasNoAllocationOrFileAccess) {
  rh::Session session(make_options());
  expect_no_overhead([&] {
    report_values(session.begin_step());
    session.end_step();
  });
  EXPECT_EQ(session.close().global_step, 100);
}

using AllocationTest = TrainingFixture;

TEST_F(AllocationTest, CheckpointStreamsThroughBoundedBuffer) {
  Eigen::MatrixXf matrix = Eigen::MatrixXf::Zero(4096, 4096);
  rh::Variables variables;
  variables.track("matrix", matrix);
  max_allocation_size = 0;
  rh::Saver(variables).save(root / "file");
  rh::Saver(variables).restore(root / "file");
  EXPECT_LE(max_allocation_size, 2U << 20);
}

class CheckpointReaderTest : public TrainingFixture {
 protected:
  void expect_rejection_without_large_allocation(const std::string& file_contents) {
    std::vector<char> bytes;
    rh::Variables variables;
    variables.track("x", bytes);
    write_file(root / "file", file_contents);
    max_allocation_size = 0;
    EXPECT_THROW(rh::Saver(variables).restore(root / "file"), rh::DamagedCheckpointError);
    EXPECT_LE(max_allocation_size, 4096U);
  }

  std::string header = R"({"x":{"dtype":"U8","shape":[4000000000],"data_offsets":[0,4000000000]}})";
};

TEST_F(CheckpointReaderTest, RejectsOversizedTensorBeforeAllocating) {
  expect_rejection_without_large_allocation(encode_header(header));
}

TEST_F(CheckpointReaderTest, RejectsOversizedHeaderBeforeAllocating) {
  expect_rejection_without_large_allocation(encode_header_size(99'000'000) + header);
}

}  // namespace allocation_test
