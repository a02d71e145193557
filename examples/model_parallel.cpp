// A linear layer whose rows are split among MPI ranks. It resumes on any number of ranks, and ends
// with the same bits. Usage: mpirun -n 4 model_parallel DIR LAST_STEP

#include <fmt/format.h>

#include <Eigen/Core>
#include <bit>
#include <cstdint>
#include <random>
#include <runhook/adapters/mpi.hpp>
#include <runhook/runhook.hpp>
#include <string>

namespace rh = runhook;

namespace {

constexpr std::int64_t output_count = 500;
constexpr std::int64_t input_count = 64;

int train_layer(const char* directory, std::int64_t last_step) {
  rh::MpiCoordinator coordinator(MPI_COMM_WORLD);
  const std::int64_t first_row = output_count * coordinator.rank() / coordinator.size();
  const std::int64_t end_row = output_count * (coordinator.rank() + 1) / coordinator.size();
  Eigen::Matrix<double, Eigen::Dynamic, input_count, Eigen::RowMajor> weights;
  weights.setZero(end_row - first_row, input_count);
  std::mt19937_64 rng(1);  // Replicated, since every rank needs the same input.

  rh::Variables variables;
  variables.track("weights", weights,
                  {.shard = rh::ShardSpec{.global_shape = {output_count, input_count},
                                          .offsets = {first_row, 0}}});
  variables.track("rng", rng);

  rh::Session session(
      {.checkpoint_dir = directory,
       .variables = variables,
       .hooks = {rh::StopAtStepHook({.last_step = last_step}), rh::StopOnSignalHook(),
                 rh::LoggingTensorHook("loss", rh::every_steps(500))},
       .save_checkpoint = rh::every_steps(200),
       .coordinator = &coordinator});
  for (rh::Step& step : session.steps()) {
    std::uniform_real_distribution<double> uniform(-1, 1);
    const Eigen::RowVectorXd input =
        Eigen::RowVectorXd::NullaryExpr(input_count, [&] { return uniform(rng); });
    for (std::int64_t row = first_row; row < end_row; ++row) {
      const double error = weights.row(row - first_row).dot(input) - input(row % input_count);
      weights.row(row - first_row) -= 0.01 * error * input;
      step.accumulate("loss", error * error);
    }
  }
  const rh::Outcome outcome = session.close();

  // A sum of integers does not depend on how the rows are split.
  std::uint64_t digest = 0;
  auto index = static_cast<std::uint64_t>(first_row * input_count);
  for (const double weight : weights.reshaped<Eigen::RowMajor>())
    digest += std::bit_cast<std::uint64_t>(weight) * (2 * index++ + 1);
  MPI_Allreduce(MPI_IN_PLACE, &digest, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  if (coordinator.rank() == 0)
    fmt::print("{} at step {}: weights digest {:016x}\n", to_string(outcome.reason),
               outcome.global_step, digest);
  return outcome.exit_code();
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int code = 1;
  try {
    code = train_layer(argc > 1 ? argv[1] : "runs/model_parallel",
                       argc > 2 ? std::stoll(argv[2]) : 2000);
  } catch (const std::exception& error) {
    fmt::print(stderr, "model_parallel: {}\n", error.what());  // Every rank gets it.
  }
  MPI_Finalize();
  return code;
}
