// A hook of your own, with state that outlasts a restart. Each run takes 300 more steps.
// Usage: custom_hook [DIR]

#include <fmt/format.h>

#include <Eigen/Core>
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <limits>
#include <runhook/runhook.hpp>

namespace rh = runhook;

class Scoreboard : public rh::SessionRunHook {
 public:
  explicit Scoreboard(std::int64_t batch_size) : batch_size_(batch_size) {}

  void track(rh::Variables& state) override {
    state.track("scoreboard/examples", examples_);
    state.track("scoreboard/lowest_loss", lowest_loss_);
  }

  void after_create_session(rh::SessionRunContext& context) override {
    fmt::print("starting at step {} with {} examples seen\n", context.global_step(), examples_);
    examples_at_start_ = examples_;
    start_ = context.now();
  }

  void before_run(rh::SessionRunContext& /*context*/, rh::SessionRunArgs& args) override {
    args.fetch("loss");
  }

  void after_run(rh::SessionRunContext& context, const rh::SessionRunValues& values) override {
    const double loss = values.scalar("loss");
    examples_ += batch_size_;
    lowest_loss_ = std::min(lowest_loss_, loss);
    if (!print_.due(context)) return;
    const std::chrono::duration<double> time = context.now() - start_;
    fmt::print("step {}: loss {:.4g}, lowest {:.4g}, {} examples, {:.0f} examples/s\n",
               context.global_step(), loss, lowest_loss_, examples_,
               static_cast<double>(examples_ - examples_at_start_) / time.count());
  }

 private:
  std::int64_t batch_size_;
  std::int64_t examples_ = 0;
  double lowest_loss_ = std::numeric_limits<double>::max();
  rh::Trigger print_ = rh::every_steps(100);
  std::int64_t examples_at_start_ = 0;
  rh::TimePoint start_;
};

int main(int argc, char** argv) {
  const Eigen::MatrixXd inputs = Eigen::MatrixXd::Random(64, 8);
  const Eigen::VectorXd targets = inputs.rowwise().sum();
  Eigen::VectorXd weights = Eigen::VectorXd::Zero(8);

  rh::Variables variables;
  variables.track("weights", weights);

  auto train_step = [&](rh::Step& step) {
    const Eigen::VectorXd errors = inputs * weights - targets;
    weights -= 0.0005 * inputs.transpose() * errors;
    step.report("loss", errors.squaredNorm() / 64);
  };

  rh::MonitoredTrainingSession session(
      train_step, {.checkpoint_dir = argc > 1 ? argv[1] : "runs/custom_hook",
                   .variables = variables,
                   .hooks = {rh::StopAtStepHook({.num_steps = 300}), Scoreboard(inputs.rows())}});
  return session.train().exit_code();
}
