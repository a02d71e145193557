#pragma once

#include <ATen/Context.h>
#include <torch/nn/module.h>
#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include <memory>
#include <mutex>
#include <string>
#include <type_traits>
#include <utility>

#include "runhook/adapters/torch_optimizer.hpp"
#include "runhook/adapters/torch_tensor.hpp"
#include "runhook/hooks/names.hpp"

namespace runhook::inline RUNHOOK_ABI {
namespace detail {

class GeneratorVariable final : public Variable {
 public:
  explicit GeneratorVariable(at::Generator generator) : generator_(std::move(generator)) {}

  TensorSpec spec() const override { return get_torch_spec(get_state()); }
  bool is_random_state() const override { return true; }
  void read(FunctionRef<void(const TensorView&)> use) const override {
    TensorAdapter<at::Tensor>::with_view(get_state(), use);
  }

  void write(const Shape& /*shape*/, FunctionRef<void(const MutableTensorView&)> fill) override {
    const at::Tensor bytes = get_state();
    fill(view_host_tensor(bytes));
    const std::scoped_lock lock(generator_.mutex());
    generator_.set_state(bytes);
  }

 private:
  at::Tensor get_state() const {
    const std::scoped_lock lock(generator_.mutex());
    return generator_.get_state();
  }

  mutable at::Generator generator_;
};

}  // namespace detail

/// Tracks parameters and buffers under their `state_dict` names, after `prefix` if there is one. It
/// omits the tensors and the submodules that `excluded` names, and throws `ConfigError` if one is
/// unknown. It shares the tensors, as `track_tensor` does.
inline void track_module(Variables& variables, const torch::nn::Module& module,
                         const std::string& prefix = {}, const TrackOptions& options = {},
                         const Names& excluded = {}) {
  detail::StringSet unmatched_names(excluded.begin(), excluded.end());
  for (const auto& tensors : {module.named_parameters(), module.named_buffers()}) {
    for (const auto& item : tensors) {
      bool is_excluded = false;
      for (const std::string& name : excluded) {
        if (item.key() != name && !item.key().starts_with(name + '.')) continue;
        is_excluded = true;
        unmatched_names.erase(name);
      }
      if (!is_excluded) track_tensor(variables, prefix + item.key(), item.value(), options);
    }
  }
  if (!unmatched_names.empty())
    throw ConfigError(detail::format_message(
        "track_module cannot exclude {}: the module has no such tensor or submodule",
        detail::quote_json(*unmatched_names.begin())));
}

/// Tracks the default random generator of a device, as "generator/cpu" or "generator/cuda:0". It is
/// per rank.
inline void track_generator(Variables& variables, torch::Device device = torch::kCPU,
                            OnRankCountChange policy = OnRankCountChange::fail) {
  variables.track(
      "generator/" + device.str(),
      std::make_shared<detail::GeneratorVariable>(at::globalContext().defaultGenerator(device)),
      {.per_rank = true, .on_rank_count_change = policy});
}

}  // namespace runhook::inline RUNHOOK_ABI
