// Data-parallel logistic regression over MPI. From the root of the repository:
//
//   mpicxx -std=c++23 -O2 -Iinclude -I/usr/include/eigen3 examples/data_parallel.cpp -lfmt
//   mpirun -n 4 ./a.out DIR LAST_STEP

#include <fmt/format.h>

#include <Eigen/Core>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <random>
#include <runhook/adapters/mpi.hpp>
#include <runhook/runhook.hpp>
#include <string>

namespace rh = runhook;

namespace {

constexpr int features = 256;
constexpr int batch_size = 512;  // On each rank.

std::uint64_t digest(const Eigen::VectorXd& weights) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const double weight : weights)
    hash = (hash ^ std::bit_cast<std::uint64_t>(weight)) * 0x100000001B3;
  return hash;
}

int train(const char* directory, std::int64_t last_step) {
  rh::MpiCoordinator coordinator(MPI_COMM_WORLD);
  const Eigen::VectorXd truth = Eigen::VectorXd::LinSpaced(features, -1, 1);
  Eigen::VectorXd weights = Eigen::VectorXd::Zero(features);
  std::mt19937_64 rng(static_cast<std::uint64_t>(coordinator.rank()));

  rh::Variables variables;
  variables.track("weights", weights);
  variables.track("rng", rng, {.per_rank = true});

  const auto train_step = [&](rh::Step& step) {
    std::uniform_real_distribution<double> uniform(-1, 1);
    const Eigen::MatrixXd inputs =
        Eigen::MatrixXd::NullaryExpr(batch_size, features, [&] { return uniform(rng); });
    const Eigen::ArrayXd labels = ((inputs * truth).array() > 0).cast<double>();
    const Eigen::VectorXd errors = 1 / (1 + (-(inputs * weights).array()).exp()) - labels;
    Eigen::VectorXd gradient = inputs.transpose() * errors;
    MPI_Allreduce(MPI_IN_PLACE, gradient.data(), features, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    weights -= 0.5 / (batch_size * coordinator.size()) * gradient;
    step.accumulate("loss", errors.squaredNorm() / batch_size, batch_size);
  };

  rh::MonitoredTrainingSession session(
      train_step,
      {.checkpoint_dir = directory,
       .variables = variables,
       .hooks = {rh::StopAtStepHook({.last_step = last_step}), rh::StopOnSignalHook(),
                 rh::NanTensorHook("loss"), rh::LoggingTensorHook("loss", rh::every_steps(500))},
       .save_checkpoint = rh::every_steps(200),
       .coordinator = &coordinator});
  const rh::Outcome outcome = session.train();
  if (coordinator.rank() == 0) {
    fmt::print("{} at step {}\n", to_string(outcome.reason), outcome.global_step);
    if (outcome.exit_code() == 0) fmt::print("weights digest {:016x}\n", digest(weights));
    (void)std::fflush(stdout);  // mpirun ends every rank once one has exited with 75.
  }
  return outcome.exit_code();
}

}  // namespace

int main(int argc, char** argv) {
  char* end = nullptr;
  const std::int64_t last_step = argc == 3 ? std::strtoll(argv[2], &end, 10) : -1;
  if (last_step < 0 || end == argv[2] || *end != '\0') {
    fmt::print(stderr, "Usage: data_parallel DIR LAST_STEP\n");
    return 2;
  }
  MPI_Init(&argc, &argv);
  int code = 1;
  try {
    code = train(argv[1], last_step);
  } catch (const std::exception& error) {
    fmt::print(stderr, "data_parallel: {}\n", error.what());  // Every rank gets it.
  }
  MPI_Finalize();
  return code;
}
