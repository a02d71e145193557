#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "runhook/checkpoint/checkpoint_writer.hpp"
#include "runhook/checkpoint/item_tree.hpp"
#include "runhook/io/temporary_directory.hpp"
#include "runhook/training/resume_check.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

class NumberRecorder final : public SessionRunHook {
 public:
  explicit NumberRecorder(StepFingerprints& numbers) : numbers_(&numbers) {}

  Place place() const override { return Place::logging; }
  void after_run(SessionRunContext& context, const SessionRunValues& values) override {
    for (const Value& value : values) {
      if (value.is_number())
        (*numbers_)[context.global_step()][value.name()] = get_opaque_bits(value.scalar());
    }
  }

 private:
  StepFingerprints* numbers_;
};

/// Compares the variables over the steps of `trial`. `explanation` ends the report's message.
inline ResumeReport compare_variables(const TrialRecord& reference, const TrialRecord& trial,
                                      std::string_view explanation) {
  for (std::int64_t step = trial.variables.begin()->first; step <= trial.last_step; ++step) {
    const std::size_t run_count = reference.variables.count(step) + trial.variables.count(step);
    if (run_count == 0) break;
    if (run_count == 1)
      return {false, step, "",
              format_message("only one run reached step {}: {}", step, explanation)};
    const auto& expected = reference.variables.at(step);
    const auto& actual = trial.variables.at(step);
    const auto [a, b] =
        std::mismatch(expected.begin(), expected.end(), actual.begin(), actual.end());
    if (a == expected.end() && b == actual.end()) continue;
    const std::string& name =
        b == actual.end() || (a != expected.end() && a->first < b->first) ? a->first : b->first;
    return {false, step, name,
            format_message("{} differs at step {}: {}", quote_json(name), step, explanation)};
  }
  return {};
}

/// The first step at which each reported number differs.
inline std::map<std::string, std::int64_t> find_differing_numbers(const TrialRecord& reference,
                                                                  const TrialRecord& trial) {
  std::map<std::string, std::int64_t> first_steps;
  for (const auto& [step, numbers] : trial.reported_numbers) {
    const auto expected_numbers = reference.reported_numbers.find(step);
    if (expected_numbers == reference.reported_numbers.end()) continue;
    for (const auto& [name, bits] : numbers) {
      const auto expected = expected_numbers->second.find(name);
      if (expected != expected_numbers->second.end() && expected->second != bits)
        first_steps.emplace(name, step);
    }
  }
  return first_steps;
}

}  // namespace detail

RUNHOOK_INLINE TrainingOptions ResumeTrial::adapt_options(TrainingOptions options) const {
  if (options.coordinator != nullptr && options.coordinator->size() > 1)
    throw ConfigError("check_resume runs in one process: omit the coordinator");
  for (const HookList* list : {&options.hooks, &options.chief_only_hooks}) {
    // Its listeners would copy the trial's checkpoints over the real ones.
    if (list->find<CheckpointSaverHook>() != nullptr)
      throw ConfigError("check_resume adds its own saver: omit the CheckpointSaverHook");
  }
  options.hooks.add(detail::NumberRecorder(record_->reported_numbers));
  options.checkpoint_dir = directory_;
  options.summary_dir.clear();
  options.save_checkpoint.reset();
  options.listeners = {};
  options.resume_from.reset();
  options.log = [](LogLevel /*level*/, std::string_view /*text*/) {};
  return options;
}

RUNHOOK_INLINE void ResumeTrial::record_variables(const Variables& variables,
                                                  std::int64_t step) const {
  detail::Snapshot snapshot(detail::flatten_variables(variables));
  detail::compute_checksums(snapshot, detail::NonFinitePolicy::allow);
  auto& checksums = record_->variables[step];
  for (const TensorEntry& entry : snapshot.get_entries()) checksums[entry.name] = entry.crc32c;
}

RUNHOOK_INLINE ResumeReport check_resume(const std::function<void(ResumeTrial& trial)>& build,
                                         const ResumeCheckOptions& options) {
  using namespace detail;
  // An odd default exposes state with a period of two, such as a cached normal draw.
  const std::int64_t stop_at = options.stop_at.value_or(options.steps / 2 | 1);
  if (stop_at < 1 || stop_at >= options.steps)
    throw ConfigError(format_message("check_resume needs 1 <= stop_at < steps, and has {} and {}",
                                     stop_at, options.steps));
  const TemporaryDirectory directory;
  const auto run_trial = [&](std::string_view name, std::int64_t last_step) {
    TrialRecord record{.last_step = last_step};
    ResumeTrial trial(join_path(directory.get_path(), name), record);
    build(trial);
    if (record.variables.empty())
      throw ConfigError("the function given to check_resume must call trial.train(step, options)");
    return record;
  };

  const TrialRecord reference = run_trial("reference", options.steps);
  const std::int64_t final_step = reference.variables.rbegin()->first;
  if (final_step <= stop_at)
    throw ConfigError(format_message(
        "the run ends at step {}, so nothing would follow a resume at {}: lower stop_at",
        final_step, stop_at));

  const TrialRecord interrupted = run_trial("resumed", stop_at);
  ResumeReport report =
      compare_variables(reference, interrupted,
                        "two runs differ before any resume, so training is not deterministic or "
                        "some state outlives the build function");
  if (!report) return report;

  const TrialRecord resumed = run_trial("resumed", options.steps);
  const std::string explanation = format_message(
      "after a resume at step {}, so it depends on state that is not tracked", stop_at);
  report = compare_variables(reference, resumed, explanation);
  if (!report) return report;

  const auto nondeterministic_numbers =
      find_differing_numbers(reference, interrupted);  // Such as timings.
  for (const auto& [name, step] : find_differing_numbers(reference, resumed)) {
    if (nondeterministic_numbers.contains(name) || (!report && report.step <= step)) continue;
    report = {false, step, name,
              format_message("the reported {} differs at step {}: {}", quote_json(name), step,
                             explanation)};
  }
  if (report)
    report.message = format_message("a resume at step {} gives the same bits up to step {}",
                                    stop_at, final_step);
  return report;
}

}  // namespace runhook::inline RUNHOOK_ABI
