// Triggers a scenario on the last rank at step 13, in a job whose step calls a collective.
// Usage: mpi_driver DIRECTORY SCENARIO [AGREE_EVERY]. Each rank writes its result to
// DIRECTORY.RANK.

#include <fmt/format.h>

#include <csignal>
#include <fstream>
#include <runhook/adapters/mpi.hpp>
#include <runhook/runhook.hpp>
#include <thread>

namespace rh = runhook;
using namespace std::chrono_literals;

namespace {

/// A fake clock, which each rank advances at a different rate.
class SkewedClock final : public rh::Clock {
 public:
  rh::TimePoint now() override { return time; }
  double wall_time() override { return rh::system_clock().wall_time(); }
  void sleep_for(rh::Duration duration) override { time += duration; }
  rh::TimePoint time;
};

struct Job {
  std::string directory;
  std::string scenario;
  rh::MpiCoordinator* coordinator;
  bool async_save;
  SkewedClock clock{};
  double weight = 0;
  int per_rank_sum = 0;
  std::int64_t step_count = 0;

  bool is_triggered(std::string_view kind, std::int64_t step) const {
    return scenario == kind && step == 13 && coordinator->rank() == coordinator->size() - 1;
  }

  void run_step(rh::Step& step) {
    const std::int64_t n = step.global_step() + 1;
    if (is_triggered("functor_error", n)) throw std::runtime_error("bad batch");
    double gradient = 1;
    MPI_Allreduce(MPI_IN_PLACE, &gradient, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    weight += gradient / coordinator->size() + (is_triggered("replica_mismatch", n) ? 1 : 0);
    per_rank_sum += coordinator->rank();
    ++step_count;
    clock.time += 1s * (coordinator->rank() + 1);
    if (is_triggered("stop", n) || is_triggered("stop_then_end_error", n)) step.request_stop();
    if (is_triggered("signal", n)) (void)std::raise(SIGTERM);
    if ((is_triggered("abort", n) || is_triggered("slow_hook", n)) && step.recoveries() == 0)
      throw rh::AbortedError();
    const bool nan = is_triggered("nan", n) || is_triggered("nan_stop", n);
    step.report("loss", nan ? std::numeric_limits<double>::quiet_NaN() : coordinator->rank());
    if (scenario.starts_with("evaluation") && coordinator->rank() > 0)
      step.accumulate("mean", coordinator->rank(), coordinator->rank());
    if (is_triggered("best", n)) step.report("score", 1);
  }

  rh::LambdaHook::Call<> create_throwing_callback(const char* kind) {
    return [=, this](rh::SessionRunContext& context) {
      if (is_triggered(kind, context.running_step())) throw std::runtime_error("bad hook");
    };
  }

  rh::TrainingOptions create_options() {
    rh::Variables variables;
    variables.track("weight", weight);
    if (scenario != "replicated") variables.track("per_rank_sum", per_rank_sum, {.per_rank = true});
    rh::TrainingOptions options{
        .checkpoint_dir = directory,
        .variables = variables,
        .hooks = {rh::StopAtStepHook({.last_step = 33}), rh::StopOnSignalHook(),
                  rh::NanTensorHook(
                      {.names = "loss",
                       .on_nan = scenario == "nan" ? rh::OnNan::fail : rh::OnNan::stop}),
                  rh::on_before_run(rh::every_steps(13), create_throwing_callback("before_error")),
                  rh::on_after_run(rh::every_steps(13), create_throwing_callback("after_error")),
                  rh::on_after_run(rh::every_steps(13),
                                   [this](rh::SessionRunContext& context) {
                                     if (scenario == "slow_hook" && context.is_chief() &&
                                         context.recoveries() == 0)
                                       std::this_thread::sleep_for(3s);
                                   }),
                  rh::on_end([this](rh::SessionRunContext& context) {
                    if (is_triggered("stop_then_end_error", context.global_step()))
                      throw std::runtime_error("bad end");
                  }),
                  rh::AverageOverRanksHook("loss", rh::every_steps(10)),
                  rh::LoggingTensorHook("loss", rh::every_steps(10))},
        .save_checkpoint = scenario == "timed" ? rh::every(24s) : rh::every_steps(10),
        .max_to_keep = 3,
        .keep_best = rh::KeepBest{"score"},
        .listeners = {rh::MirrorListener({directory + "-mirror"})},
        .coordinator = coordinator,
        .clock = &clock,
        .async_save = async_save};
    const auto evaluate = [this] {
      if (is_triggered("evaluation_error", static_cast<std::int64_t>(weight)))
        throw std::runtime_error("bad evaluation");
      return rh::Metrics{{"score", std::abs(weight - 13) + coordinator->rank()}};
    };
    if (scenario.starts_with("evaluation"))
      options.hooks.append({rh::EvaluationHook(rh::every_steps(13), evaluate),
                            rh::LoggingTensorHook("mean", rh::every_steps(20))});
    return options;
  }

  rh::Outcome train_with_functor() {
    rh::MonitoredTrainingSession session([this](rh::Step& step) { run_step(step); },
                                         create_options());
    const std::int64_t exit_step = scenario.ends_with("_close") ? 13 : -1;
    while (!session.should_stop() && session.global_step() != exit_step &&
           !is_triggered("exit_loop", session.global_step()))
      session.run();
    if (scenario == "preempt_then_close") session.request_stop(rh::StopReason::preempted);
    if (scenario == "error_after_loop" && coordinator->rank() == 0)
      throw std::runtime_error("bad export");
    if (scenario == "slow_close" && coordinator->rank() == 0) std::this_thread::sleep_for(3s);
    if (scenario == "deadlock_before_close" && coordinator->rank() == 0)
      MPI_Barrier(MPI_COMM_WORLD);
    return session.close();
  }

  rh::Outcome train_with_range_for() {
    rh::Session session(create_options());
    for (rh::Step& step : session.steps()) {
      const std::int64_t n = step.global_step() + 1;
      if (is_triggered("loop_break_before_collective", n)) break;
      run_step(step);
      if (is_triggered("loop_break_one", n) || (scenario == "loop_break_all" && n == 13)) break;
    }
    return session.close();
  }

  std::string train() {
    const rh::Outcome outcome =
        scenario.starts_with("loop") ? train_with_range_for() : train_with_functor();
    const bool is_consistent =
        weight == static_cast<double>(outcome.global_step) &&
        (scenario == "replicated" || per_rank_sum == outcome.global_step * coordinator->rank());
    return fmt::format("{} at {}{}", to_string(outcome.reason), outcome.global_step,
                       is_consistent ? "" : " with values of another step");
  }
};

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  rh::MpiCoordinator coordinator(
      MPI_COMM_WORLD,
      {.agree_every = argc > 3 ? std::stoi(argv[3]) : 1, .grace = 2s, .timeout = 6s});
  Job job{argv[1], argv[2], &coordinator, argc > 4};
  std::string result;
  try {
    result = job.train();
  } catch (const rh::NonFiniteError&) {
    result = "NonFiniteError";
  } catch (const std::exception& error) {
    result = error.what();
  }
  std::ofstream(fmt::format("{}.{}", job.directory, coordinator.rank()))
      << result << " after " << job.step_count;
  MPI_Finalize();
}
