#include <fmt/format.h>

#include <cstdio>
#include <exception>
#include <runhook/runhook.hpp>
#include <utility>

#include "dataset.hpp"
#include "flags.hpp"
#include "mlp.hpp"

namespace rh = runhook;
using namespace fashion;

namespace {

constexpr std::int64_t batch_size = 128;
constexpr double peak_rate = 1e-3;

int train(const Flags& flags) {
  // Eigen orders a product's sums by the size of the caches, and a job may resume on another CPU.
  Eigen::setCpuCacheSizes(32 << 10, 1 << 20, 8 << 20);
  const Dataset training(flags.data, "train");
  const Dataset test(flags.data, "t10k");
  const std::int64_t held_out = training.size() / 12;
  const Batch validation = training.range(training.size() - held_out, held_out);
  rh::BatchSampler sampler(
      {.examples = training.size() - held_out, .batch_size = batch_size, .seed = 1});

  Mlp model({pixels, 256, 128, classes});
  rh::Variables variables;
  variables.track("layers", model.layers);
  variables.track("sampler", sampler);

  const auto train_step = [&](rh::Step& step) {
    const Batch batch = training.gather(sampler.batch(step.global_step()));
    const float rate = step.fed("learning_rate", 0.0F);
    const Score score = model.train(batch, rate, step.global_step() + 1);
    step.accumulate("loss", score.loss);
    step.report("learning_rate", rate);
    step.report("first_layer", model.layers[0].weights.value);
  };
  const auto evaluate = [&] {
    const Score score = model.evaluate(validation);
    return rh::Metrics{{"val_loss", score.loss}, {"val_accuracy", score.accuracy}};
  };
  const auto draw_filter = [&](rh::SessionRunContext& context) {
    const Eigen::VectorXf filter = model.layers[0].weights.value.row(0);
    context.summaries().image("first_filter",
                              filter.reshaped<Eigen::RowMajor>(side, side).array() * 2 + 0.5F,
                              context.global_step());
  };

  rh::ListenerList listeners;
  if (constexpr std::string_view scheme = "rclone://"; flags.mirror.starts_with(scheme)) {
    const rh::RcloneOptions rclone{.remote = flags.mirror.substr(scheme.size())};
    listeners.add(rh::MirrorListener({.store = std::make_shared<rh::RcloneStore>(rclone)}));
  } else if (!flags.mirror.empty()) {
    listeners.add(rh::MirrorListener({.directory = flags.mirror}));
  }

  rh::MonitoredTrainingSession session(
      train_step,
      {.checkpoint_dir = flags.dir,
       .variables = variables,
       .hooks = {rh::StopAtStepHook({.last_step = flags.steps}), rh::StopOnSignalHook(),
                 rh::NanTensorHook("loss"),
                 rh::FeedFnHook("learning_rate",
                                rh::warm_up(100, rh::cosine_decay(peak_rate, flags.steps))),
                 rh::EvaluationHook(sampler.every_epochs(), evaluate),
                 rh::on_after_run(sampler.every_epochs(), draw_filter),
                 rh::StepCounterHook({.examples_per_step = batch_size}),
                 rh::LoggingTensorHook({"val_loss", "val_accuracy"}, sampler.every_epochs()),
                 rh::ProgressBarHook({.last_step = flags.steps, .names = "loss"})},
       .save_checkpoint = rh::every_steps(500),
       .keep_best = rh::KeepBest{"val_accuracy", rh::Mode::max},
       .listeners = std::move(listeners),
       .hparams = {{"batch_size", batch_size}, {"peak_rate", peak_rate}, {"optimiser", "Adam"}}});

  const rh::Outcome outcome = session.train();
  if (outcome.reason != rh::StopReason::finished) {
    fmt::print("{} at step {}; run the same command to go on\n", to_string(outcome.reason),
               outcome.global_step);
    return outcome.exit_code();
  }
  if (const auto best = rh::best_checkpoint(flags.dir))
    fmt::print("best on held-out data: {}\n", best->string());
  fmt::print("test accuracy {:.4f}\n", model.evaluate(test.range(0, test.size())).accuracy);
  fmt::print("weights digest {:016x}\n", model.digest());
  fmt::print("tensorboard --logdir {}\n", shell_word(flags.dir));
  return outcome.exit_code();
}

}  // namespace

int main(int argc, char** argv) try {
  const Flags flags({argv + 1, argv + argc});
  if (!flags.help) return train(flags);
  fmt::print("{}", usage);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "fashion_mnist: {}\n", error.what());
  return 1;
}
