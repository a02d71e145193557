// The state of a 24-layer transformer under Adam, on a GPU: 3.4 GiB in 648 tensors. gpu_peers.py
// times the same.

#include <runhook/adapters/cuda.hpp>

#include "saves.hpp"

namespace bench {
namespace {

void check_status(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

void run_gpu_benchmarks(const BenchmarkRunner& runner) {
  constexpr std::int64_t width = 1024;
  rh::Variables variables;
  std::vector<std::span<float>> tensors;
  for (int layer = 0; layer < 3 * 24; ++layer) {
    for (const std::int64_t row_count :
         {3 * width, width, 4 * width, 4 * width, 1L, 1L, 1L, 1L, 1L}) {
      const auto count = static_cast<std::size_t>(row_count * width);
      float* data = nullptr;
      check_status(cudaMalloc(reinterpret_cast<void**>(&data), count * sizeof(float)));
      check_status(cudaMemset(data, 1, count * sizeof(float)));
      variables.track(fmt::format("tensor_{}", tensors.size()),
                      rh::make_cuda_variable(data, {row_count, width}));
      tensors.emplace_back(data, count);
    }
  }
  void* pinned = nullptr;
  check_status(cudaMallocHost(&pinned, 4 * width * width * sizeof(float)));
  const Workload link{"copy to pinned memory", [&] {
                        for (const std::span<float> tensor : tensors)
                          check_status(cudaMemcpyAsync(pinned, tensor.data(), tensor.size_bytes(),
                                                       cudaMemcpyDeviceToHost));
                        check_status(cudaDeviceSynchronize());
                      }};

  const fs::path run = runner.scratch_directory / "run";
  const auto time_save = [&](const std::string& name, bool is_async, bool is_on_device,
                             int thread_count, bool includes_worker) {
    if (!runner.is_selected(name)) return;
    SavingSession session({.checkpoint_dir = run,
                           .variables = variables,
                           .storage = {.thread_count = thread_count},
                           .async_save = is_async,
                           .snapshot_on_device = is_on_device});
    runner.compare(
        {.name = name, .run_and_measure = [&] { return session.time_save(includes_worker); }},
        link);
  };
  time_save("GPU save", false, false, 1, true);
  time_save("GPU save, 8 threads", false, false, 8, true);
  time_save("GPU stall, async_save", true, false, 1, false);
  time_save("GPU stall, snapshot_on_device", true, true, 1, false);
  time_save("GPU until durable, async_save", true, false, 1, true);
  time_save("GPU until durable, snapshot_on_device", true, true, 1, true);
  if (!rh::latest_checkpoint(run)) SavingSession({.checkpoint_dir = run, .variables = variables});
  for (const int thread_count : {1, 8}) {
    runner.compare({fmt::format("GPU resume, {} thread(s)", thread_count),
                    [&] { resume_run(run, variables, thread_count); }},
                   link);
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return bench::run_main(argc, argv, bench::run_gpu_benchmarks, 3);
}
