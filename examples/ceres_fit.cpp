// Fits y = exp(m x + c) with Ceres, under a session.
// Usage: ceres_fit [DIR] [ITERATIONS_BEFORE_A_PREEMPTION]

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <runhook/adapters/ceres.hpp>
#include <runhook/runhook.hpp>
#include <string>

namespace rh = runhook;

namespace {

struct Residual {
  template <class T>
  bool operator()(const T* curve, T* residual) const {
    residual[0] = y - ceres::exp(curve[0] * x + curve[1]);
    return true;
  }

  double x, y;
};

}  // namespace

int main(int argc, char** argv) {
  std::array<double, 2> curve{2, 2};
  ceres::Problem problem;
  for (int i = 0; i < 60; ++i) {
    const double x = i / 12.0;
    const double y = std::exp(0.3 * x + 0.1) + 0.01 * std::sin(37 * x);
    problem.AddResidualBlock(new ceres::AutoDiffCostFunction<Residual, 1, 2>(new Residual{x, y}),
                             nullptr, curve.data());
  }

  rh::Variables variables;
  variables.track("curve", curve);
  rh::HookList hooks{rh::StopOnSignalHook(), rh::LoggingTensorHook("cost", rh::every_steps(5))};
  if (argc > 2) {
    hooks.add(rh::on_after_run(
        rh::every_steps(std::stoi(argv[2])),
        [](rh::SessionRunContext& context) { context.request_stop(rh::StopReason::preempted); }));
  }

  const rh::CeresResult result = rh::solve(ceres::Solver::Options(), problem,
                                           {.checkpoint_dir = argc > 1 ? argv[1] : "runs/ceres_fit",
                                            .variables = variables,
                                            .hooks = std::move(hooks),
                                            .save_summaries = rh::every_steps(1)});
  fmt::print("{} at step {}: m = {:.4f}, c = {:.4f}\n", to_string(result.outcome.reason),
             result.outcome.global_step, curve[0], curve[1]);
  return result.outcome.exit_code();
}
