// Logistic regression with Armadillo and ensmallen's SGD, in a loop that resumes exactly.
// Usage: ensmallen_fit [DIR] [LAST_STEP]
#include <cstdint>
#include <ensmallen.hpp>
#include <random>
#include <runhook/adapters/armadillo.hpp>
#include <runhook/runhook.hpp>
#include <string>

namespace rh = runhook;

namespace {

constexpr arma::uword feature_count = 16;
constexpr arma::uword example_count = 2000;

/// The logistic loss of one batch. ensmallen prescribes the names of the methods.
struct BatchLoss {
  static std::size_t NumFunctions() { return 1; }
  static void Shuffle() {}

  double EvaluateWithGradient(const arma::mat& weights, std::size_t /*begin*/, arma::mat& gradient,
                              std::size_t /*size*/) const {
    const arma::rowvec margins = labels % arma::sum(inputs.each_col() % weights, 0);
    gradient = -arma::mean(inputs.each_row() % (labels / (1 + arma::exp(margins))), 1);
    return arma::mean(arma::log1p(arma::exp(-margins)));
  }

  arma::mat inputs;
  arma::rowvec labels;
};

/// ensmallen's own update policies keep their moments private. One that keeps them in the outer
/// class exposes them through `SGD::UpdatePolicy()`.
struct MomentumUpdate {
  template <class Matrix, class Gradient>
  struct Policy {
    Policy(MomentumUpdate& update, std::size_t rows, std::size_t columns)
        : velocity(&update.velocity) {
      if (velocity->is_empty()) velocity->zeros(rows, columns);
    }

    void Update(Matrix& iterate, double step_size, const Gradient& gradient) {
      *velocity = 0.9 * *velocity - step_size * gradient;
      iterate += *velocity;
    }

    arma::mat* velocity;
  };

  arma::mat velocity;
};

}  // namespace

int main(int argc, char** argv) {
  std::mt19937_64 rng(1);
  std::normal_distribution<double> normal;
  arma::mat inputs(feature_count, example_count);
  inputs.imbue([&] { return normal(rng); });
  const arma::rowvec labels = arma::sign(inputs.row(0) - inputs.row(1));

  arma::mat weights(feature_count, 1, arma::fill::zeros);
  ens::SGD<MomentumUpdate> optimizer(/*stepSize=*/0.1, /*batchSize=*/1, /*maxIterations=*/1);
  rh::BatchSampler sampler({.examples = example_count, .batch_size = 50});

  rh::Variables variables;
  variables.track("weights", weights);
  variables.track("velocity", optimizer.UpdatePolicy().velocity);
  variables.track("step_size", optimizer.StepSize());
  variables.track("sampler", sampler);

  rh::Session session(
      {.checkpoint_dir = argc > 1 ? argv[1] : "runs/ensmallen_fit",
       .variables = variables,
       .hooks = {rh::StopAtStepHook({.last_step = argc > 2 ? std::stoll(argv[2]) : 2000}),
                 rh::StopOnSignalHook(), rh::NanTensorHook("loss"),
                 rh::LoggingTensorHook("loss", rh::every_steps(500))},
       .save_checkpoint = rh::every_steps(200)});
  for (rh::Step& step : session.steps()) {
    const auto indices = arma::conv_to<arma::uvec>::from(sampler.batch(step.global_step()));
    BatchLoss loss{inputs.cols(indices), labels.cols(indices)};
    arma::mat gradient;
    step.accumulate("loss", loss.EvaluateWithGradient(weights, 0, gradient, 1));
    optimizer.Optimize(loss, weights);
    optimizer.StepSize() *= 0.999;
    step.report("weights", weights);
  }
  const rh::Outcome outcome = session.close();
  fmt::print("{} at step {}: weights {:.17g} {:.17g}\n", to_string(outcome.reason),
             outcome.global_step, weights(0), weights(1));
  return outcome.exit_code();
}
