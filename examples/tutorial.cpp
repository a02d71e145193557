// The finished program of docs/tutorial.md: linear regression that survives being killed.
// Usage: tutorial [LAST_STEP | --check]

#include <fmt/format.h>

#include <Eigen/Core>
#include <charconv>
#include <cstdint>
#include <exception>
#include <random>
#include <runhook/runhook.hpp>
#include <stdexcept>
#include <string_view>

namespace rh = runhook;

namespace {

struct Model {
  Eigen::VectorXd weights = Eigen::VectorXd::Zero(100);
  Eigen::VectorXd velocity = Eigen::VectorXd::Zero(100);
  std::mt19937_64 rng{1};

  // Applies one update of SGD with momentum, and returns the loss of its batch.
  double train_batch() {
    std::normal_distribution<double> normal;
    const Eigen::MatrixXd inputs =
        Eigen::MatrixXd::NullaryExpr(64, 100, [&] { return normal(rng); });
    const Eigen::VectorXd errors = inputs * weights - inputs.rowwise().sum();
    velocity = 0.9 * velocity + inputs.transpose() * errors / 64;
    weights -= 1e-5 * velocity;
    return errors.squaredNorm() / 64;
  }
};

rh::TrainingOptions make_options(Model& model, std::int64_t last_step) {
  rh::Variables variables;
  variables.track("weights", model.weights);
  variables.track("velocity", model.velocity);
  variables.track("rng", model.rng);
  return {.checkpoint_dir = "runs/tutorial",
          .variables = variables,
          .hooks = {rh::StopAtStepHook({.last_step = last_step}), rh::StopOnSignalHook(),
                    rh::LoggingTensorHook("loss", rh::every_steps(10'000))},
          .save_checkpoint = rh::every_steps(1000)};
}

int train_model(std::int64_t last_step) {
  Model model;
  rh::Session session(make_options(model, last_step));
  for (rh::Step& step : session.steps()) {
    step.report("loss", model.train_batch());
  }
  return session.close().exit_code();
}

int run_resume_check() {
  const rh::ResumeReport report = rh::check_resume([](rh::ResumeTrial& trial) {
    Model model;
    trial.train([&](rh::Step& step) { step.report("loss", model.train_batch()); },
                make_options(model, 100));
  });
  fmt::print("{}\n", report.message);
  return report.ok ? 0 : 1;
}

std::int64_t parse_last_step(std::string_view text) {
  std::int64_t last_step = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, last_step);
  if (result.ec != std::errc() || result.ptr != end)
    throw std::invalid_argument(fmt::format("LAST_STEP must be an integer, not \"{}\"", text));
  return last_step;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view argument = argc > 1 ? argv[1] : "60000";
  return argument == "--check" ? run_resume_check() : train_model(parse_last_step(argument));
} catch (const std::exception& error) {
  fmt::print(stderr, "tutorial: {}\n", error.what());
  return 1;
}
