// A process of its own that follows the checkpoints of `quickstart` and writes a curve beside them.
// Usage: evaluator [DIR] [SECONDS_TO_WAIT]

#include <fmt/format.h>

#include <Eigen/Core>
#include <chrono>
#include <filesystem>
#include <runhook/runhook.hpp>
#include <string>

namespace rh = runhook;

int main(int argc, char** argv) {
  const std::filesystem::path run = argc > 1 ? argv[1] : "runs/first";
  const std::chrono::seconds timeout(argc > 2 ? std::stoi(argv[2]) : 10);

  Eigen::VectorXd weights(8);
  rh::Variables variables;
  variables.track("weights", weights);

  rh::SummaryWriter writer(run / "evaluator");
  rh::CheckpointWatcher watcher(run, {.timeout = timeout, .after = writer.last_step("distance")});
  while (const auto step = watcher.restore_next(variables)) {
    const double distance = (weights.array() - 1).matrix().norm();
    writer.scalar("distance", distance, *step);
    writer.flush();
    fmt::print("step {}: distance {:.4g}\n", *step, distance);
  }
}
