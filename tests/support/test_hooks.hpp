#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <runhook/hooks/checkpoint_saver_listener.hpp>
#include <runhook/hooks/lambda_hooks.hpp>
#include <runhook/hooks/stop_at_step_hook.hpp>
#include <runhook/session/session_run_hook.hpp>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

/// Simulates SIGKILL: the exception ends a session without a final checkpoint.
struct SimulatedCrash {};

/// Returns a hook that throws `SimulatedCrash` once `step` updates are complete.
inline runhook::LambdaHook crash_at(std::int64_t step) {
  return runhook::on_before_run(runhook::every_steps(1),
                                [step](runhook::SessionRunContext& context) {
                                  if (context.global_step() == step) throw SimulatedCrash{};
                                });
}

inline runhook::StopAtStepHook stop_at(std::int64_t step) {
  return runhook::StopAtStepHook({.last_step = step});
}

/// Counts `after_run` calls, and tracks the count as hook state under `name`.
struct CountingHook : runhook::SessionRunHook {
  explicit CountingHook(std::string state_name) : name(std::move(state_name)) {}

  void track(runhook::Variables& state) override { state.track(name, count); }
  void after_run(runhook::SessionRunContext& /*context*/,
                 const runhook::SessionRunValues& /*values*/) override {
    ++count;
  }

  std::string name;
  int count = 0;
};

/// Appends "<name>.<method>" to a borrowed list for every call that it receives.
class RecordingHook : public runhook::SessionRunHook {
 public:
  RecordingHook(std::vector<std::string>& calls, std::string name,
                runhook::Place hook_place = runhook::Place::normal)
      : calls_(&calls), name_(std::move(name)), place_(hook_place) {}

  void track(runhook::Variables& /*state*/) override { record_call("track"); }
  void begin(runhook::SessionRunContext& /*context*/) override { record_call("begin"); }
  void after_create_session(runhook::SessionRunContext& /*context*/) override {
    record_call("after_create_session");
  }
  void before_run(runhook::SessionRunContext& /*context*/,
                  runhook::SessionRunArgs& /*args*/) override {
    record_call("before_run");
  }
  void after_run(runhook::SessionRunContext& /*context*/,
                 const runhook::SessionRunValues& /*values*/) override {
    record_call("after_run");
  }
  void before_checkpoint(runhook::SessionRunContext& /*context*/) override {
    record_call("before_checkpoint");
  }
  void on_stop(runhook::SessionRunContext& /*context*/) override { record_call("on_stop"); }
  void end(runhook::SessionRunContext& /*context*/) override { record_call("end"); }
  void on_error(runhook::SessionRunContext& /*context*/, std::exception_ptr /*error*/) override {
    record_call("on_error");
  }
  runhook::Place place() const override { return place_; }

  /// Returns the threads that the calls were made on.
  const std::set<std::thread::id>& get_thread_ids() const { return thread_ids_; }

 private:
  void record_call(const char* method) {
    calls_->push_back(name_ + "." + method);
    thread_ids_.insert(std::this_thread::get_id());
  }

  std::vector<std::string>* calls_;
  std::string name_;
  runhook::Place place_;
  std::set<std::thread::id> thread_ids_;
};

/// Calls `callback` with the global step in `before_checkpoint`.
class BeforeCheckpointHook : public runhook::SessionRunHook {
 public:
  explicit BeforeCheckpointHook(std::function<void(std::int64_t)> callback)
      : callback_(std::move(callback)) {}

  void before_checkpoint(runhook::SessionRunContext& context) override {
    callback_(context.global_step());
  }

 private:
  std::function<void(std::int64_t)> callback_;
};

/// Calls `callback` with the saved step in `after_save`.
class AfterSaveListener : public runhook::CheckpointSaverListener {
 public:
  explicit AfterSaveListener(std::function<void(std::int64_t)> callback)
      : callback_(std::move(callback)) {}

  void after_save(runhook::SessionRunContext& context,
                  const std::filesystem::path& /*path*/) override {
    callback_(context.saved_step().value());
  }

 private:
  std::function<void(std::int64_t)> callback_;
};
