#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/tensor_entry.hpp"
#include "runhook/core/containers.hpp"
#include "runhook/session/detail/value_table.hpp"

namespace runhook::inline RUNHOOK_ABI {

class SessionRunHook;

}  // namespace runhook::inline RUNHOOK_ABI

namespace runhook::inline RUNHOOK_ABI::detail {

/// Knows whether the step or an evaluation has produced each number, so that a monitored name is
/// always one series.
class ScoreTable {
 public:
  /// Borrows `table`.
  explicit ScoreTable(ValueTable& table) : table_(&table) {}

  // These two throw `ConfigError` once a watched name has two sources.
  void add_metric_source(const SessionRunHook* hook, std::string_view subdirectory,
                         std::string_view name);
  std::optional<double> find_score(std::string_view name);

  /// The metric also gets its bare name, unless that is taken. Only `find_score` sees a final one.
  void store_metric(std::string_view subdirectory, std::string_view name, double number,
                    bool is_name_taken, bool is_final);

  void watch_score(std::string_view name);
  /// Whether `name` has been watched only as the other spelling of a score that was reported.
  bool is_unused_spelling(const std::string& name) const;

  void save_scores(Metadata& metadata) const;
  void restore_scores(const Metadata& metadata);

 private:
  static constexpr std::string_view step_prefix = "train/";

  struct Series {
    bool is_watched = false;
    /// Subdirectories of evaluations. The step's is empty.
    std::vector<std::string> sources{};
    const SessionRunHook* hook = nullptr;
    /// The last step in which an evaluation wrote the value.
    std::int64_t metric_step = -1;
    std::optional<double> final_number{};
  };

  Series& get_series(std::string_view name);
  bool is_new_report(const Value& value) const;
  bool is_step_report(const Value& value);
  void store_number(Value& value, double number, bool is_final);
  void add_source(std::string_view name, std::string_view source);

  ValueTable* table_;
  StringMap<Series> series_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/detail/score_table-inl.hpp"
#endif
