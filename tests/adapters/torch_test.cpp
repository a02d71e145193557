#include <torch/cuda.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>

#include <cstdint>
#include <filesystem>
#include <runhook/adapters/torch.hpp>
#include <vector>

#include "support/assertions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace torch_test {

namespace optim = torch::optim;

class TorchOptimizerTest : public TrainingFixture {
 protected:
  /// Trains two layers in separate parameter groups, and returns their weights. The second layer
  /// has no gradient before step 5.
  template <class Optimizer, class Options>
  torch::Tensor train_to(std::int64_t last_step, const fs::path& directory,
                         const Options& options) {
    torch::manual_seed(1);
    torch::nn::Linear first_layer(3, 2), second_layer(2, 1);
    first_layer->weight.set_data(first_layer->weight.t().contiguous().t());
    Optimizer optimizer(std::vector<optim::OptimizerParamGroup>{{first_layer->parameters()},
                                                                {second_layer->parameters()}},
                        options);
    rh::Variables variables;
    rh::track_module(variables, *first_layer, "first.");
    rh::track_module(variables, *second_layer, "second.");
    rh::track_optimizer(variables, optimizer);
    rh::track_generator(variables);
    const auto step_fn = [&](rh::Step& step) {
      if (step.global_step() == 1) optimizer.param_groups()[1].options().set_lr(0.003);
      optimizer.zero_grad();
      const torch::Tensor hidden = first_layer(torch::randn({4, 3}));
      (step.global_step() < 4 ? hidden : second_layer(hidden)).square().mean().backward();
      optimizer.step();
    };
    train(step_fn,
          {.checkpoint_dir = directory, .variables = variables, .hooks = {stop_at(last_step)}});
    return torch::cat({first_layer->weight.flatten(), second_layer->weight.flatten()}).detach();
  }

  template <class Optimizer, class Options>
  void expect_exact_resume(const Options& options) {
    for (const int last_step : {0, 3, 6}) train_to<Optimizer>(last_step, run_directory, options);
    EXPECT_TRUE(train_to<Optimizer>(9, run_directory, options)
                    .equal(train_to<Optimizer>(9, root / "reference", options)));
  }
};

TEST_F(TorchOptimizerTest, AdamResumesExactly) {
  expect_exact_resume<optim::Adam>(optim::AdamOptions(0.1).amsgrad(true));
}

TEST_F(TorchOptimizerTest, AdamWResumesExactly) {
  expect_exact_resume<optim::AdamW>(optim::AdamWOptions(0.1));
}

TEST_F(TorchOptimizerTest, SgdResumesExactly) {
  expect_exact_resume<optim::SGD>(optim::SGDOptions(0.1).momentum(0.9));
}

TEST_F(TorchOptimizerTest, RmspropResumesExactly) {
  expect_exact_resume<optim::RMSprop>(optim::RMSpropOptions(0.1).momentum(0.5).centered(true));
}

TEST_F(TorchOptimizerTest, AdagradResumesExactly) {
  expect_exact_resume<optim::Adagrad>(optim::AdagradOptions(0.1));
}

TEST_F(TorchOptimizerTest, RejectsStateOfDifferentOptimizer) {
  train_to<optim::Adam>(9, run_directory, optim::AdamOptions(0.1).amsgrad(true));
  EXPECT_THROW(train_to<optim::SGD>(10, run_directory, optim::SGDOptions(0.1)),
               rh::CheckpointError);
}

TEST_F(TorchOptimizerTest, RejectsStatelessOptimizerOfOtherType) {
  train_to<optim::SGD>(3, run_directory, optim::SGDOptions(0.1));
  EXPECT_THAT(
      get_error_message<rh::CheckpointError>(
          [&] { train_to<optim::Adam>(4, run_directory, optim::AdamOptions(0.1)); }),
      HasSubstr(
          R"("optimizer" cannot be restored: the file has the state of "SGD", and the program uses "Adam")"));
}

/// A sparse embedding under SGD, with a mask, a complex buffer and two schedulers. It is on a GPU
/// if there is one.
class TorchScheduleTest : public TrainingFixture {
 protected:
  struct Result {
    torch::Tensor values;
    double rate;
    double momentum;
  };

  Result train_to(std::int64_t last_step, rh::TrainingOptions options = {},
                  double initial_rate = 0.1) {
    const torch::Device device(torch::cuda::is_available() ? "cuda:0" : "cpu");
    torch::manual_seed(1);
    torch::nn::Embedding embedding(torch::nn::EmbeddingOptions(5, 2).sparse(true));
    embedding->to(device);
    embedding->register_buffer("mask", torch::full({2, 2}, -infinity, device).triu(1));
    const torch::Tensor phase = embedding->register_buffer(
        "phase", torch::ones(2, torch::dtype(torch::kComplexFloat).device(device)));
    optim::SGD optimizer(embedding->parameters(), optim::SGDOptions(initial_rate).momentum(0.9));
    auto& group_options = static_cast<optim::SGDOptions&>(optimizer.param_groups()[0].options());
    optim::StepLR scheduler(optimizer, 10, 0.5);
    optim::ReduceLROnPlateauScheduler plateau(optimizer, optim::ReduceLROnPlateauScheduler::min,
                                              0.25, 20);
    rh::Variables variables;
    rh::track_module(variables, *embedding);
    rh::track_optimizer(variables, optimizer);
    rh::track_scheduler(variables, scheduler);
    rh::track_scheduler(variables, plateau, "plateau");
    rh::track_generator(variables, device);
    const auto step_fn = [&](rh::Step& step) {
      if (step.global_step() == 3) group_options.momentum(0.5);
      optimizer.zero_grad();
      embedding(torch::randperm(5, torch::dtype(torch::kLong).device(device)).slice(0, 0, 3))
          .square()
          .sum()
          .backward();
      optimizer.step();
      scheduler.step();
      plateau.step(1);
      phase.mul_(c10::complex<float>(0.6F, 0.8F));
    };
    options.hooks.add(stop_at(last_step));
    train(step_fn, apply_defaults(std::move(options), variables));
    return {
        torch::cat({embedding->weight.flatten(), torch::view_as_real(phase).flatten()}).detach(),
        group_options.lr(), group_options.momentum()};
  }
};

TEST_F(TorchScheduleTest, ResumesEqualUninterruptedRun) {
  for (const int last_step : {8, 16, 24, 32}) train_to(last_step);
  const Result resumed = train_to(40);
  EXPECT_EQ(resumed.rate, 0.0125 * 0.25);
  EXPECT_EQ(resumed.momentum, 0.5);
  EXPECT_TRUE(resumed.values.equal(train_to(40, {.checkpoint_dir = root / "reference"}).values));
  EXPECT_THAT(log.warnings, IsEmpty());
}

TEST_F(TorchScheduleTest, ResumesFromBackgroundSaves) {
  for (const int last_step : {8, 16, 24})
    train_to(last_step, {.save_checkpoint = rh::every_steps(3),
                         .async_save = true,
                         .snapshot_on_device = last_step == 16});
  EXPECT_TRUE(
      train_to(40).values.equal(train_to(40, {.checkpoint_dir = root / "reference"}).values));
}

TEST_F(TorchScheduleTest, WarmStartKeepsOptionsAndSchedule) {
  const Result pretrained = train_to(8);
  const Result tuned = train_to(
      0, {.checkpoint_dir = root / "tuned", .warm_start = rh::WarmStart{run_directory}}, 1e-5);
  EXPECT_TRUE(tuned.values.equal(pretrained.values));
  EXPECT_EQ(tuned.momentum, 0.9);
  EXPECT_EQ(train_to(8, {.checkpoint_dir = root / "tuned"}, 1e-5).rate, 1e-5);
}

TEST_F(TorchScheduleTest, NewInitialOptionWins) {
  train_to(8);
  const Result result = train_to(9, {}, 0.3);
  EXPECT_EQ(result.rate, 0.3);
  EXPECT_EQ(result.momentum, 0.5);
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("0/lr 0.1 -> 0.3")));
}

TEST(TorchModuleTest, SparseBufferIsRefusedByNameUnlessExcluded) {
  torch::nn::Linear layer(2, 2);
  layer->register_buffer("adjacency", torch::eye(2).to_sparse());
  const auto track_without = [&](const rh::Names& excluded) {
    rh::Variables variables;
    rh::track_module(variables, *layer, "", {}, excluded);
  };
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] { track_without({}); }),
              HasSubstr("cannot track \"adjacency\""));
  EXPECT_NO_THROW(track_without("adjacency"));
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] { track_without({"adjacency", "bais"}); }),
              HasSubstr("\"bais\""));
}

using TorchTensorTest = TrainingFixture;

TEST_F(TorchTensorTest, Float8ConversionsMatchLibTorch) {
  const auto convert = [&](const torch::Tensor& source, torch::ScalarType type) {
    torch::Tensor target = torch::empty(source.sizes(), type);
    rh::Variables saved, restored;
    rh::track_tensor(saved, "x", source);
    rh::track_tensor(restored, "x", target);
    rh::Saver(saved).save(root / "file");
    rh::Saver(restored).restore(root / "file", {.convert = true});
    return target;
  };
  const auto are_equal = [](const torch::Tensor& a, const torch::Tensor& b) {
    return torch::allclose(a.to(torch::kFloat), b.to(torch::kFloat), 0, 0, /*equal_nan=*/true);
  };
  const torch::Tensor halves =
      torch::arange(-32768, 32768, torch::kInt).to(torch::kShort).view(torch::kHalf);
  for (const torch::ScalarType type : {torch::kFloat8_e4m3fn, torch::kFloat8_e5m2}) {
    const torch::Tensor codes = torch::arange(256, torch::kInt).to(torch::kByte).view(type);
    EXPECT_TRUE(are_equal(convert(codes, torch::kFloat), codes));
    EXPECT_TRUE(are_equal(convert(halves, type), halves.to(type)));
  }
}

/// Reports a "loss" that throws if it is copied to the host, and an infinite "gradient" on step 4.
void report_tensors(rh::Step& step) {
  torch::Tensor gradient = torch::zeros({3, 2}, torch::kBFloat16);
  if (step.global_step() == 3) gradient[2][1] = infinity;
  step.report("loss", torch::empty({}, torch::kMeta));
  step.report("gradient", gradient.t());
}

TEST_F(TorchTensorTest, NanTensorHookLocatesElementOfTransposedTensor) {
  EXPECT_EQ(get_error_message<rh::NonFiniteError>(
                [&] { run_hooks(report_tensors, {rh::NanTensorHook("gradient")}); }),
            "step 4: \"gradient\" is inf at [1, 2]");
}

TEST_F(TorchTensorTest, CopiesTensorToHostOnlyWhenFetched) {
  EXPECT_NO_THROW(run_hooks(report_tensors, {stop_at(3)}));
  EXPECT_THROW(run_hooks(report_tensors, {rh::NanTensorHook("loss")}), c10::Error);
}

TEST_F(TorchTensorTest, SaveWaitsForEveryGpuStream) {
  if (!torch::cuda::is_available()) GTEST_SKIP() << "there is no GPU";
  const torch::Device device("cuda:0");
  const torch::Tensor weights = torch::zeros({4096, 4096}, device);
  rh::Variables variables;
  rh::track_tensor(variables, "weights", weights);
  const auto update_on_side_stream = [&](rh::Step& /*step*/) {
    const c10::StreamGuard guard(
        c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device, true));
    for (int i = 0; i < 500; ++i) weights.add_(1);
  };
  for (const int last_step : {1, 2}) {
    train(update_on_side_stream,
          {.variables = variables, .hooks = {stop_at(last_step)}, .async_save = last_step == 2});
    weights.zero_();
    rh::Saver(variables).restore(run_directory);
    EXPECT_TRUE(weights.eq(500 * last_step).all().item<bool>());
  }
}

}  // namespace torch_test
