// The cost of agreement and of a per-rank save. Usage: mpirun -n 2 ranks SCRATCH_DIR

#include <runhook/adapters/mpi.hpp>
#include <runhook/runhook.hpp>

#include "loops.hpp"

namespace rh = runhook;

namespace {

void time_ranks(const bench::BenchmarkRunner& runner) {
  const auto report_loss = [](rh::Step& step) { step.report("loss", 1); };
  const bench::Workload allreduce = bench::repeat_work(
      "MPI_Allreduce",
      [] {
        double number = 1;
        MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
      },
      1, 20'000);
  for (const int period : {1, 100}) {
    rh::MpiCoordinator coordinator(MPI_COMM_WORLD, {.agree_every = period});
    rh::MonitoredSession session(
        report_loss, {.hooks = {rh::NanTensorHook("loss")}, .coordinator = &coordinator});
    runner.compare(bench::repeat_work(
                       fmt::format("ranks: a step, agreeing every {}", period),
                       [&] { session.run(); }, 1, 20'000),
                   allreduce);
    session.close();
  }

  rh::MpiCoordinator coordinator(MPI_COMM_WORLD);
  for (const int float_count : {16, 32 << 20}) {
    Eigen::VectorXf shard = Eigen::VectorXf::Ones(float_count);
    rh::Variables variables;
    variables.track("shard", shard, {.per_rank = true});
    const auto open_session = [&](const std::string& name, rh::Coordinator* session_coordinator) {
      return rh::MonitoredSession(
          report_loss,
          {.checkpoint_dir = runner.scratch_directory / fmt::format("{}-{}", name, float_count),
           .variables = variables,
           .hooks = {rh::CheckpointSaverHook({.when = rh::every_steps(1), .max_to_keep = 0})},
           .coordinator = session_coordinator});
    };
    auto coordinated = open_session("coordinated", &coordinator);
    auto independent = open_session(std::to_string(coordinator.rank()), nullptr);
    const auto wait_at_barrier = [] { MPI_Barrier(MPI_COMM_WORLD); };
    runner.compare({fmt::format("ranks: a save of {} bytes each", 4 * float_count),
                    [&] { coordinated.run(); }, 1, wait_at_barrier},
                   {"separate saves at once",
                    [&] {
                      independent.run();
                      wait_at_barrier();
                    },
                    1, wait_at_barrier},
                   0, std::chrono::milliseconds(300));
    coordinated.close();
    independent.close();
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (argc != 2 || (rank != 0 && std::freopen("/dev/null", "w", stdout) == nullptr)) return 2;
  time_ranks(bench::BenchmarkRunner(argv[1], ""));
  MPI_Finalize();
}
