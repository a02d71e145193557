// A LibTorch model with batch normalisation, dropout and Adam, whose checkpoints Python loads.
// Usage: torch_mlp [DIR] [LAST_STEP] [WARM_START_FILE]

#include <fmt/format.h>
#include <torch/nn.h>

#include <optional>
#include <runhook/adapters/torch.hpp>
#include <runhook/runhook.hpp>
#include <string>

namespace rh = runhook;

int main(int argc, char** argv) {
  torch::manual_seed(1);
  torch::nn::Sequential model(torch::nn::Linear(8, 32), torch::nn::BatchNorm1d(32),
                              torch::nn::ReLU(), torch::nn::Dropout(0.2), torch::nn::Linear(32, 1));
  torch::optim::Adam optimizer(model->parameters(), 0.01);

  rh::Variables variables;
  rh::track_module(variables, *model);
  rh::track_optimizer(variables, optimizer);
  rh::track_generator(variables);

  const auto train_step = [&](rh::Step& step) {
    const torch::Tensor inputs = torch::randn({64, 8});
    const torch::Tensor loss = torch::mse_loss(model->forward(inputs), inputs.sin().sum(1, true));
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    if (step.global_step() % 500 == 499)
      optimizer.param_groups()[0].options().set_lr(optimizer.param_groups()[0].options().get_lr() /
                                                   2);
    step.report("loss", loss);
  };

  rh::MonitoredTrainingSession session(
      train_step,
      {.checkpoint_dir = argc > 1 ? argv[1] : "runs/torch_mlp",
       .variables = variables,
       .hooks = {rh::StopAtStepHook({.last_step = argc > 2 ? std::stoll(argv[2]) : 3000}),
                 rh::StopOnSignalHook(),
                 rh::NanTensorHook({.names = "loss", .when = rh::every_steps(100)}),
                 rh::LoggingTensorHook("loss", rh::every_steps(500))},
       .save_checkpoint = rh::every_steps(200),
       .warm_start = argc > 3 ? std::optional(rh::WarmStart{.from = argv[3]}) : std::nullopt});
  const rh::Outcome outcome = session.train();

  model->eval();
  const torch::Tensor outputs = model->forward(torch::linspace(-1, 1, 16).view({2, 8}));
  fmt::print("outputs {} {}\n", outputs[0].item<float>(), outputs[1].item<float>());
  return outcome.exit_code();
}
