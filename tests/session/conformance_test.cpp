// Replays scenarios recorded from TensorFlow 2.19's MonitoredSession. Each case lists the
// deliberate differences that its expected trace includes; docs/tensorflow.md explains them.

#include <fmt/format.h>

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>

#include "support/assertions.hpp"
#include "support/log_recorder.hpp"
#include "support/training_fixture.hpp"

namespace conformance_test {

using Json = nlohmann::json;

struct StepError {};
struct HookError {};

std::string format_number(double value) {
  return std::isnan(value) ? "nan" : std::isinf(value) ? "inf" : fmt::format("{}", value);
}

/// The model and the recorded trace of one run of a scenario.
struct RunState {
  Json trace{{"final", nullptr},        {"final_ops", nullptr},   {"starts", Json::array()},
             {"losses", Json::array()}, {"saved", Json::array()}, {"on_disk", Json::array()},
             {"events", Json::array()}};
  Eigen::VectorXd weight = Eigen::VectorXd::Zero(1);

  void record_event(const std::string& name) { trace["events"].push_back(name); }
  void record_event(const std::string& name, std::int64_t step) {
    record_event(fmt::format("{}@{}", name, step));
  }
  /// Returns `[step, weight]` as the traces store it.
  Json make_snapshot(std::int64_t step) const {
    return Json::array({step, format_number(weight[0])});
  }
};

/// Records each call, and requests a stop or throws where `spec` says so.
class ProbeHook : public rh::SessionRunHook {
 public:
  ProbeHook(RunState& state, Json spec) : state_(&state), spec_(std::move(spec)) {}

  void begin(rh::SessionRunContext& context) override { handle_call("begin", context); }
  void after_create_session(rh::SessionRunContext& context) override {
    handle_call("after_create_session", context);
  }
  void before_run(rh::SessionRunContext& context, rh::SessionRunArgs& /*args*/) override {
    handle_call("before_run", context);
  }
  void after_run(rh::SessionRunContext& context, const rh::SessionRunValues& /*values*/) override {
    handle_call("after_run", context);
  }
  void end(rh::SessionRunContext& context) override { handle_call("end", context); }

 private:
  void handle_call(const std::string& method, rh::SessionRunContext& context) {
    const std::int64_t step = context.global_step();
    const std::string name = spec_["id"].get<std::string>() + "." + method;
    method == "begin" ? state_->record_event(name) : state_->record_event(name, step);
    if (spec_["stop_in"] == method && spec_["stop_at"] == step) context.request_stop();
    if (spec_["throw_in"] != method || spec_.value("throw_at", step) != step ||
        std::exchange(has_thrown_, true))
      return;
    if (spec_["throws"] == "aborted") throw rh::AbortedError();
    if (spec_["throws"] == "out_of_range") throw rh::EndOfInput();
    throw HookError{};
  }

  RunState* state_;
  Json spec_;
  bool has_thrown_ = false;
};

class ProbeListener : public rh::CheckpointSaverListener {
 public:
  ProbeListener(RunState& state, std::int64_t stop_step) : state_(&state), stop_step_(stop_step) {}

  void begin(rh::SessionRunContext& /*context*/) override {
    state_->record_event("listener.begin");
  }
  void before_save(rh::SessionRunContext& context) override {
    state_->record_event("listener.before_save", context.global_step());
  }
  void end(rh::SessionRunContext& context) override {
    state_->record_event("listener.end", context.global_step());
  }
  void after_save(rh::SessionRunContext& context, const fs::path& /*path*/) override {
    state_->record_event("listener.after_save", context.global_step());
    state_->trace["saved"].push_back(state_->make_snapshot(context.global_step()));
    if (context.global_step() == stop_step_) context.request_stop();
  }

 private:
  RunState* state_;
  std::int64_t stop_step_;
};

std::optional<std::int64_t> find_integer(const Json& object, const char* key) {
  return object.contains(key) ? std::optional(object[key].get<std::int64_t>()) : std::nullopt;
}

rh::HookList make_hooks(const Json& specs, RunState& state) {
  rh::HookList hooks{rh::on_after_create_session([&state](rh::SessionRunContext& context) {
    state.trace["starts"].push_back(state.make_snapshot(context.global_step()));
  })};
  for (const Json& spec : specs) {
    const std::string kind = spec["kind"];
    if (kind == "probe") {
      hooks.add(ProbeHook(state, spec));
    } else if (kind == "stop_at_step") {
      hooks.add(
          rh::StopAtStepHook({find_integer(spec, "last_step"), find_integer(spec, "num_steps")}));
    } else if (kind == "nan") {
      hooks.add(rh::NanTensorHook(
          {.names = {"loss"}, .on_nan = spec["fail"] == true ? rh::OnNan::fail : rh::OnNan::stop}));
    } else if (kind == "checkpoint") {
      hooks.add(rh::CheckpointSaverHook(
          {.when = rh::every_steps(spec["save_steps"]),
           .max_to_keep = spec["max_to_keep"],
           .listeners = {ProbeListener(state, spec.value("listener_stops_at", -1))}}));
    } else if (kind == "final_ops") {
      hooks.add(rh::FinalOpsHook(
          [&state] { state.trace["final_ops"] = format_number(state.weight[0]); }));
    } else {
      EXPECT_EQ(kind, "feed");
      hooks.add(rh::FeedFnHook(
          "value", [value = spec["value"].get<double>()](std::int64_t /*step*/) { return value; }));
    }
  }
  return hooks;
}

struct StepFunctor {
  double operator()(rh::Step& step) {
    const std::int64_t step_number = step.global_step() + 1;
    state->record_event("step", step.global_step());
    Json& abort_steps = spec["aborted_at"];
    if (const auto match = std::find(abort_steps.begin(), abort_steps.end(), step_number);
        match != abort_steps.end()) {
      abort_steps.erase(match);
      throw rh::AbortedError();
    }
    if (spec["out_of_range_at"] == step_number) throw rh::EndOfInput();
    if (spec["error_at"] == step_number) throw StepError{};
    state->weight[0] += spec["nan_at"] == step_number   ? quiet_nan
                        : spec["inf_at"] == step_number ? infinity
                                                        : step.fed("value", 1);
    step.report("loss", state->weight[0]);
    return state->weight[0];
  }

  RunState* state;
  Json spec;
};

/// Runs at most `max_calls` successful steps, and returns the name of the outcome.
std::string run_loop(rh::MonitoredSession<StepFunctor>& session, RunState& state,
                     std::size_t max_calls) {
  try {
    while (!session.should_stop() && state.trace["losses"].size() < max_calls) {
      if (const std::optional<double> loss = session.run())
        state.trace["losses"].push_back(format_number(*loss));
    }
  } catch (...) {
    state.trace["final"] = state.make_snapshot(session.global_step());
    throw;
  }
  state.trace["final"] = state.make_snapshot(session.global_step());
  const bool is_stopped = session.should_stop();
  return session.close().reason == rh::StopReason::end_of_input ? "end_of_input"
         : is_stopped                                           ? "stopped"
                                                                : "max_calls";
}

/// Builds and runs the session that `spec` describes, and returns the name of the outcome.
std::string run_session(const Json& spec, RunState& state, const fs::path& directory,
                        const rh::Variables& variables) try {
  LogRecorder log;
  StepFunctor step_fn{&state, spec["step"]};
  rh::HookList hooks = make_hooks(spec["hooks"], state);
  if (!spec.contains("training_session")) {
    rh::MonitoredSession session(step_fn, {.checkpoint_dir = directory,
                                           .variables = variables,
                                           .hooks = std::move(hooks),
                                           .log = log.make_sink()});
    return run_loop(session, state, spec["max_calls"]);
  }
  const auto period = find_integer(spec["training_session"], "save_checkpoint_steps");
  rh::MonitoredTrainingSession session(
      step_fn, {.checkpoint_dir = directory,
                .variables = variables,
                .hooks = std::move(hooks),
                .save_checkpoint = period ? std::optional(rh::every_steps(*period)) : std::nullopt,
                .log = log.make_sink()});
  return run_loop(session, state, spec["max_calls"]);
} catch (const rh::NonFiniteError&) {
  return "non_finite";
} catch (const StepError&) {
  return "step_error";
} catch (const HookError&) {
  return "hook_error";
} catch (const rh::ConfigError&) {
  return "feed_conflict";
} catch (const rh::EndOfInput&) {
  return "out_of_range";
} catch (const rh::AbortedError&) {
  return "aborted";
}

Json record_trace(const Json& spec, const fs::path& directory) {
  RunState state;
  rh::Variables variables;
  variables.track("w", state.weight);
  const std::string outcome = run_session(spec, state, directory, variables);
  state.trace["outcome"] = outcome;
  for (const rh::Checkpoint& checkpoint : rh::list_checkpoints(directory)) {
    rh::Saver(variables).restore(checkpoint.path);
    state.trace["on_disk"].push_back(state.make_snapshot(checkpoint.step));
  }
  return state.trace;
}

using ConformanceTest = TrainingFixture;

TEST_F(ConformanceTest, EveryCaseMatchesRecordedTrace) {
  std::ifstream cases(fs::path(RUNHOOK_TEST_DATA) / "conformance.jsonl");
  int case_count = 0;
  for (std::string line; std::getline(cases, line); ++case_count) {
    const Json scenario = Json::parse(line);
    const std::string name = scenario["name"];
    for (std::size_t run_index = 0; run_index < scenario["runs"].size(); ++run_index) {
      const Json& spec = scenario["runs"][run_index];
      const Json trace = record_trace(spec, root / name);
      for (const auto& [field, expected] : scenario["expected"][run_index].items()) {
        // The default saver of a training session has no listener to record "saved".
        if (field == "saved" && spec.contains("training_session")) continue;
        EXPECT_EQ(trace[field].dump(), expected.dump())
            << name << ", run " << run_index << ", " << field;
      }
    }
  }
  EXPECT_EQ(case_count, 197);
}

}  // namespace conformance_test
