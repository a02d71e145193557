#pragma once

#include <torch/optim.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "runhook/adapters/torch_tensor.hpp"
#include "runhook/checkpoint/variables.hpp"
#include "runhook/core/format.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

template <class StateType, class OptionsType>
struct OptimizerTraits {
  using State = StateType;
  using Options = OptionsType;
  std::string_view name;
};

inline OptimizerTraits<torch::optim::AdamParamState, torch::optim::AdamOptions>
get_optimizer_traits(const torch::optim::Adam& /*optimizer*/) {
  return {"Adam"};
}
inline OptimizerTraits<torch::optim::AdamWParamState, torch::optim::AdamWOptions>
get_optimizer_traits(const torch::optim::AdamW& /*optimizer*/) {
  return {"AdamW"};
}
inline OptimizerTraits<torch::optim::SGDParamState, torch::optim::SGDOptions> get_optimizer_traits(
    const torch::optim::SGD& /*optimizer*/) {
  return {"SGD"};
}
inline OptimizerTraits<torch::optim::RMSpropParamState, torch::optim::RMSpropOptions>
get_optimizer_traits(const torch::optim::RMSprop& /*optimizer*/) {
  return {"RMSprop"};
}
inline OptimizerTraits<torch::optim::AdagradParamState, torch::optim::AdagradOptions>
get_optimizer_traits(const torch::optim::Adagrad& /*optimizer*/) {
  return {"Adagrad"};
}

template <class State, class Visit>
void for_each_field(State& state, const Visit& visit) {
  if constexpr (requires { state.step(); }) visit("step", state.step());
  if constexpr (requires { state.momentum_buffer(); })
    visit("momentum_buffer", state.momentum_buffer());
  if constexpr (requires { state.sum(); }) visit("sum", state.sum());
  if constexpr (requires { state.exp_avg(); }) {
    visit("exp_avg", state.exp_avg());
    visit("exp_avg_sq", state.exp_avg_sq());
    visit("max_exp_avg_sq", state.max_exp_avg_sq());
  }
  if constexpr (requires { state.square_avg(); }) {
    visit("square_avg", state.square_avg());
    visit("grad_avg", state.grad_avg());
  }
}

template <class Options, class Visit>
void for_each_option(Options& options, const Visit& visit) {
  visit("lr", options.lr());
  visit("weight_decay", options.weight_decay());
  if constexpr (requires { options.eps(); }) visit("eps", options.eps());
  if constexpr (requires { options.momentum(); }) visit("momentum", options.momentum());
  if constexpr (requires { options.betas(); }) {
    visit("beta1", std::get<0>(options.betas()));
    visit("beta2", std::get<1>(options.betas()));
    visit("amsgrad", options.amsgrad());
  }
  if constexpr (requires { options.nesterov(); }) {
    visit("dampening", options.dampening());
    visit("nesterov", options.nesterov());
  }
  if constexpr (requires { options.centered(); }) {
    visit("alpha", options.alpha());
    visit("centered", options.centered());
  }
  if constexpr (requires { options.lr_decay(); }) {
    visit("lr_decay", options.lr_decay());
    visit("initial_accumulator_value", options.initial_accumulator_value());
  }
}

/// Names are "type", "<group>/<option>", "<group>/initial/<option>" and
/// "<group>/<parameter>/<field>", by position.
template <class Traits>
class OptimizerState {
  using State = typename Traits::State;
  using Options = typename Traits::Options;

 public:
  OptimizerState(torch::optim::Optimizer& optimizer, std::string_view prefix, std::string_view type)
      : optimizer_(&optimizer), prefix_(prefix), type_(type) {
    for_each_group_option([&](const std::string& group, const char* option, auto value) {
      initial_options_[format_message("{}initial/{}", group, option)] = static_cast<double>(value);
    });
  }

  void save_state(GroupWriter& out) const {
    out.write("type", type_);
    for (const auto& [name, value] : initial_options_) out.write(name, value);
    for_each_group_option([&](const std::string& group, const char* option, auto value) {
      out.write(group + option, value);
    });
    for_each_parameter([&](const std::string& prefix, const at::Tensor& parameter) {
      const auto found = optimizer_->state().find(parameter.unsafeGetTensorImpl());
      if (found == optimizer_->state().end()) return;
      for_each_field(
          static_cast<State&>(*found->second),
          [&](const char* field, const auto& value) { write_field(out, prefix + field, value); });
    });
  }

  void load_state(GroupReader& in) const {
    std::string stored_type = type_;
    if (in.spec("type")) in.read("type", stored_type);
    if (stored_type != type_) {
      const std::string message =
          format_message("the file has the state of {}, and the program uses {}",
                         quote_json(stored_type), quote_json(type_));
      if (in.is_warm_start()) return in.warn(message + ", so it is not loaded");
      throw CheckpointError(
          format_message("{} cannot be restored: {}", quote_json(prefix_), message));
    }
    StringSet unread_names;
    for (std::string& name : in.names()) {
      if (name != "type" && !name.contains("/initial/")) unread_names.insert(std::move(name));
    }
    std::remove_reference_t<decltype(optimizer_->state())> states;
    for_each_parameter([&](const std::string& prefix, const at::Tensor& parameter) {
      auto state = std::make_unique<State>();
      const std::size_t unread_count = unread_names.size();
      for_each_field(*state, [&](const char* field, auto& value) {
        read_field(in, unread_names, prefix + field, value, parameter);
      });
      if (unread_names.size() < unread_count)
        states.insert_or_assign(parameter.unsafeGetTensorImpl(), std::move(state));
    });
    for_each_group_option([&](const std::string& group, const char* option, auto& value) {
      const bool is_stored = unread_names.erase(group + option) > 0;
      if (!is_stored && std::string_view(option) == "lr") unread_names.insert(group + option);
      if (is_stored && !in.is_warm_start()) load_option(in, group, option, value);
    });
    if (!unread_names.empty())
      throw CheckpointError(
          format_message("{} cannot be restored: the file has the state of another kind of "
                         "optimizer, or of other parameters. They differ in {}",
                         quote_json(prefix_), quote_json(*unread_names.begin())));
    optimizer_->state() = std::move(states);
  }

 private:
  void for_each_group_option(const auto& visit) const {
    for (std::size_t g = 0; g < optimizer_->param_groups().size(); ++g) {
      for_each_option(
          static_cast<Options&>(optimizer_->param_groups()[g].options()),
          [&](const char* option, auto& value) { visit(format_message("{}/", g), option, value); });
    }
  }

  void for_each_parameter(const auto& visit) const {
    for (std::size_t g = 0; g < optimizer_->param_groups().size(); ++g) {
      const std::vector<at::Tensor>& parameters = optimizer_->param_groups()[g].params();
      for (std::size_t p = 0; p < parameters.size(); ++p)
        visit(format_message("{}/{}/", g, p), parameters[p]);
    }
  }

  /// An option that the program now starts with another value of takes that value.
  template <class T>
  void load_option(GroupReader& in, const std::string& group, const char* option, T& value) const {
    const auto initial = initial_options_.find(format_message("{}initial/{}", group, option));
    if (initial != initial_options_.end() && in.spec(initial->first)) {
      double stored_initial = 0;
      in.read(initial->first, stored_initial);
      if (stored_initial != initial->second) {
        value = static_cast<T>(initial->second);
        return in.warn(format_message("{}{} {} -> {}, so it continues with the new value", group,
                                      option, format_number(stored_initial, 0),
                                      format_number(initial->second, 0)));
      }
    }
    in.read(group + option, value);
  }

  static void write_field(GroupWriter& out, const std::string& name, std::int64_t count) {
    out.write(name, count);
  }

  /// Sparse gradients give a sparse momentum. It stays uncoalesced, since that affects rounding.
  static void write_field(GroupWriter& out, const std::string& name, const at::Tensor& tensor) {
    if (!tensor.defined()) return;
    if (!tensor.is_sparse()) return out.write(name, TorchVariable(tensor));
    out.write(name + "/indices", TorchVariable(tensor._indices()));
    out.write(name + "/values", TorchVariable(tensor._values()));
    out.write(name + "/is_coalesced", tensor.is_coalesced());
  }

  static void read_field(GroupReader& in, StringSet& unread_names, const std::string& name,
                         std::int64_t& count, const at::Tensor& /*parameter*/) {
    if (unread_names.erase(name) > 0) in.read(name, count);
  }

  static void read_field(GroupReader& in, StringSet& unread_names, const std::string& name,
                         at::Tensor& tensor, const at::Tensor& parameter) {
    if (unread_names.erase(name) > 0) {
      tensor = at::empty_like(parameter.detach());
      return in.read(name, TorchVariable(tensor));
    }
    if (unread_names.erase(name + "/is_coalesced") == 0) return;
    const auto read_part = [&](const std::string& part_name, at::ScalarType type) {
      unread_names.erase(part_name);
      const Shape shape = in.spec(part_name).value_or(TensorSpec()).shape;
      at::Tensor part =
          at::empty(at::IntArrayRef(shape.begin(), shape.end()), parameter.options().dtype(type));
      in.read(part_name, TorchVariable(part));
      return part;
    };
    bool is_coalesced = false;
    in.read(name + "/is_coalesced", is_coalesced);
    const at::Tensor values =
        read_part(name + "/values", c10::toRealValueType(parameter.scalar_type()));
    tensor = at::sparse_coo_tensor(read_part(name + "/indices", at::kLong),
                                   parameter.is_complex() ? at::view_as_complex(values) : values,
                                   parameter.sizes())
                 ._coalesced_(is_coalesced);
  }

  torch::optim::Optimizer* optimizer_;
  std::string prefix_;
  std::string type_;
  StringMap<double> initial_options_;
};

/// `ReduceLROnPlateauScheduler` has no accessors. An explicit instantiation may name a private
/// member.
using PlateauScheduler = torch::optim::ReduceLROnPlateauScheduler;

template <int Index>
struct PlateauTag {};

float PlateauScheduler::* get_plateau_member(PlateauTag<0> tag);
int PlateauScheduler::* get_plateau_member(PlateauTag<1> tag);
int PlateauScheduler::* get_plateau_member(PlateauTag<2> tag);
int PlateauScheduler::* get_plateau_member(PlateauTag<3> tag);

template <int Index, auto Member>
struct PlateauMember {
  friend decltype(Member) get_plateau_member(PlateauTag<Index> /*tag*/) { return Member; }
};

extern template struct PlateauMember<0, &PlateauScheduler::best>;
extern template struct PlateauMember<1, &PlateauScheduler::num_bad_epochs>;
extern template struct PlateauMember<2, &PlateauScheduler::cooldown_counter>;
extern template struct PlateauMember<3, &PlateauScheduler::last_epoch>;

/// A new run starts its own schedule, so a warm start loads none of these fields.
inline void track_schedule(Variables& variables, std::string_view prefix,
                           const auto& for_each_number) {
  variables.track_group(
      prefix,
      [=](GroupWriter& out) {
        for_each_number([&](const char* name, auto value) { out.write(name, value); });
      },
      [=](GroupReader& in) {
        if (in.is_warm_start()) return;
        if (in.names().empty())
          return in.warn("the checkpoint lacks it, so its schedule starts again");
        for_each_number([&](const char* name, auto& value) { in.read(name, value); });
      });
}

}  // namespace detail

/// Tracks the type, each group's options, and the lazily created state of each parameter, of an
/// Adam, AdamW, SGD, RMSprop or Adagrad, which must outlive the session. If a restart constructs it
/// with another value of an option, that value wins, with a warning. A warm start loads no option.
/// Resuming with another type or other parameters is a `CheckpointError`.
template <class Optimizer>
void track_optimizer(Variables& variables, Optimizer& optimizer,
                     std::string_view prefix = "optimizer", const TrackOptions& options = {}) {
  if constexpr (requires { detail::get_optimizer_traits(optimizer); }) {
    auto traits = detail::get_optimizer_traits(optimizer);
    const detail::OptimizerState<decltype(traits)> state(optimizer, prefix, traits.name);
    variables.track_group(
        prefix, [state](GroupWriter& out) { state.save_state(out); },
        [state](GroupReader& in) { state.load_state(in); }, options);
  } else {
    static_assert(false,
                  "track_optimizer takes Adam, AdamW, SGD, RMSprop and Adagrad: for another, use "
                  "track_group");
  }
}

/// Tracks the step count of a `StepLR` or of your own scheduler. `track_optimizer` has the rates.
/// It borrows `scheduler`, and a warm start leaves that unchanged.
inline void track_scheduler(Variables& variables, torch::optim::LRScheduler& scheduler,
                            std::string_view prefix = "scheduler") {
  struct Accessor : torch::optim::LRScheduler {
    using LRScheduler::step_count_;
  };
  detail::track_schedule(variables, prefix,
                         [&count = scheduler.*&Accessor::step_count_](const auto& visit) {
                           visit("step_count", count);
                         });
}

/// The same for the best score and the counters of a `ReduceLROnPlateauScheduler`.
inline void track_scheduler(Variables& variables,
                            torch::optim::ReduceLROnPlateauScheduler& scheduler,
                            std::string_view prefix = "scheduler") {
  using detail::PlateauTag;
  detail::track_schedule(variables, prefix, [&scheduler](const auto& visit) {
    visit("best", scheduler.*get_plateau_member(PlateauTag<0>()));
    visit("num_bad_epochs", scheduler.*get_plateau_member(PlateauTag<1>()));
    visit("cooldown_counter", scheduler.*get_plateau_member(PlateauTag<2>()));
    visit("last_epoch", scheduler.*get_plateau_member(PlateauTag<3>()));
  });
}

}  // namespace runhook::inline RUNHOOK_ABI
