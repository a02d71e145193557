#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/session_variables.hpp"
#include "runhook/checkpoint/tensor_entry.hpp"
#include "runhook/session/detail/hook_scheduler.hpp"
#include "runhook/session/detail/mean_windows.hpp"
#include "runhook/session/detail/score_table.hpp"
#include "runhook/session/session_run_args.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A session's values: the reports and the tracked variables. It also diagnoses names that are
/// neither.
class SessionValues final : public SessionRunValues {
 public:
  /// Borrows its arguments.
  SessionValues(ValueTable& table, const SessionVariables& variables,
                const HookScheduler& scheduler, ProcessGroup& ranks)
      : SessionRunValues(table),
        variables_(&variables),
        scheduler_(&scheduler),
        means_(table, ranks),
        scores_(table) {}

  MeanWindows& get_means() { return means_; }
  ScoreTable& get_scores() { return scores_; }

  void report_metrics(std::string_view subdirectory, const Metrics& metrics, bool is_final);

  RUNHOOK_INLINE std::optional<double> find_score(std::string_view name) const override;
  RUNHOOK_INLINE bool is_variable(std::string_view name) const override;

  /// Checkpoints hold the latest numbers and means, since a hook may not have written them yet.
  void save_numbers(Metadata& metadata) const;
  void restore_numbers(const Metadata& metadata);

  /// During a run, a fetched name that no step has reported may only be rare. This warns if a very
  /// similar one has been reported.
  void warn_of_misspelt_names(WarningCallback warn) const;
  /// At the end of a run: feeds that were never read, and fetches that were never reported.
  void warn_of_unused_names(SessionRunContext& context) const;

 private:
  RUNHOOK_INLINE double get_window_mean(const Value& value) const override;
  RUNHOOK_INLINE double convert_to_scalar(std::string_view name) const override;
  RUNHOOK_INLINE TensorView view_variable(std::string_view name) const override;

  std::vector<std::string> list_unreported_fetches() const;
  [[noreturn]] void throw_name_not_found(std::string_view name) const;

  const SessionVariables* variables_;
  const HookScheduler* scheduler_;
  MeanWindows means_;
  mutable ScoreTable scores_;  // A lookup records its source.
  std::int64_t restored_step_ = 0;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/detail/session_values-inl.hpp"
#endif
