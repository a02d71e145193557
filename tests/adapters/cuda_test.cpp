#include <cstddef>
#include <cstdint>
#include <runhook/adapters/cuda.hpp>
#include <thread>
#include <vector>

#include "support/assertions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace cuda_test {

class CudaTest : public TrainingFixture {
 protected:
  static constexpr std::size_t count = 9'000'001;

  void SetUp() override {
    if (cudaMalloc(reinterpret_cast<void**>(&weights), count) != cudaSuccess)
      GTEST_SKIP() << "there is no GPU";
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    variables.track("weights", rh::make_cuda_variable(weights, {count}));
  }

  void TearDown() override {
    if (stream != nullptr) cudaStreamDestroy(stream);
    cudaFree(weights);
  }

  /// Sets the weights to the step's number, on a stream that is still busy when the step returns.
  void queue_update(const rh::Step& step) const {
    const auto delay = [](void* /*argument*/) { std::this_thread::sleep_for(30ms); };
    ASSERT_EQ(cudaLaunchHostFunc(stream, delay, nullptr), cudaSuccess);
    ASSERT_EQ(cudaMemsetAsync(weights, static_cast<int>(step.global_step() + 1), count, stream),
              cudaSuccess);
  }

  std::ptrdiff_t count_weights(std::int64_t value) const {
    std::vector<std::uint8_t> host(count);
    EXPECT_EQ(cudaMemcpy(host.data(), weights, count, cudaMemcpyDeviceToHost), cudaSuccess);
    return std::ranges::count(host, value);
  }

  std::uint8_t* weights = nullptr;
  cudaStream_t stream = nullptr;
  rh::Variables variables;
};

TEST_F(CudaTest, EachModeSavesTheFinishedWorkOfEveryStream) {
  for (const int mode : {0, 1, 2}) {
    fs::remove_all(run_directory);
    train([&](rh::Step& step) { queue_update(step); }, {.variables = variables,
                                                        .hooks = {stop_at(3)},
                                                        .save_checkpoint = rh::every_steps(1),
                                                        .storage = {.thread_count = mode + 1},
                                                        .async_save = mode > 0,
                                                        .snapshot_on_device = mode == 2});
    for (const std::int64_t step : {1, 3, 2}) {
      rh::Saver(variables, {.thread_count = mode + 1}).restore(get_checkpoint_path(step));
      EXPECT_EQ(count_weights(step), count) << "mode " << mode << ", step " << step;
    }
    EXPECT_EQ(restore_model({.variables = variables}), 3);
    EXPECT_EQ(count_weights(3), count);
  }
}

TEST_F(CudaTest, HostPointerIsRefused) {
  float number = 0;
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] { rh::make_cuda_variable(&number, {1}); }),
              HasSubstr("needs a pointer to device memory"));
}

}  // namespace cuda_test
