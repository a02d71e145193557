#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "runhook/core/containers.hpp"
#include "runhook/training/monitored_training_session.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of `check_resume`.
struct ResumeCheckOptions {
  /// The length of each run. State that has no effect within it goes unnoticed.
  std::int64_t steps = 20;
  /// Where the second run is interrupted, from 1 to `steps` - 1. By default, the odd step nearest
  /// to the middle.
  std::optional<std::int64_t> stop_at{};
};

/// The result of `check_resume`.
struct ResumeReport {
  bool ok = true;          ///< Whether the resumed run has the same bits.
  std::int64_t step = 0;   ///< Where the runs first differ.
  std::string variable{};  ///< The name that differs there. Empty if one run only ended sooner.
  std::string message{};   ///< A sentence with the result and its likely cause.

  /// Returns `ok`.
  explicit operator bool() const { return ok; }
};

namespace detail {

/// For each step, a fingerprint of each name's value.
using StepFingerprints = std::map<std::int64_t, StringMap<std::uint64_t>>;

struct TrialRecord {
  std::int64_t last_step = 0;
  StepFingerprints variables{};
  StepFingerprints reported_numbers{};
};

}  // namespace detail

/// One of the runs of `check_resume`.
class ResumeTrial {
 public:
  /// Takes the functor and the options of a `MonitoredTrainingSession`. It replaces the directories
  /// by temporary ones, and omits the listeners and the log. Throws `ConfigError` if they have a
  /// `CheckpointSaverHook`, or a coordinator of several ranks.
  template <class Fn>
  void train(Fn&& step_fn, TrainingOptions options) {
    const Variables variables = options.variables;
    MonitoredTrainingSession session(std::forward<Fn>(step_fn), adapt_options(std::move(options)));
    record_variables(variables, session.global_step());
    while (!session.should_stop() && session.global_step() < record_->last_step) {
      session.run();
      record_variables(variables, session.global_step());
    }
    session.close(StopReason::preempted);
  }

 private:
  friend ResumeReport check_resume(const std::function<void(ResumeTrial&)>& build,
                                   const ResumeCheckOptions& options);

  ResumeTrial(std::filesystem::path directory, detail::TrialRecord& record)
      : directory_(std::move(directory)), record_(&record) {}

  TrainingOptions adapt_options(TrainingOptions options) const;
  void record_variables(const Variables& variables, std::int64_t step) const;

  std::filesystem::path directory_;
  detail::TrialRecord* record_;
};

/// Finds state that should be tracked and is not. It trains without interruption, and again with a
/// stop and a resume, and compares every variable and reported number after every step. `build` is
/// called three times; it must create all its state, as `main` would, and then call `trial.train`.
///
/// It cannot see state that outlives `build`, such as a static variable. Throws `ConfigError` if
/// `stop_at` is out of range, if the run ends by then, or if `build` does not train.
ResumeReport check_resume(const std::function<void(ResumeTrial& trial)>& build,
                          const ResumeCheckOptions& options = {});

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/training/resume_check-inl.hpp"
#endif
