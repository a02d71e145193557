#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/session/detail/score_table.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE void ScoreTable::add_metric_source(const SessionRunHook* hook,
                                                  std::string_view subdirectory,
                                                  std::string_view name) {
  if (is_step_report((*table_)[name])) add_source(name, {});
  add_source(name, subdirectory);
  const std::string qualified_name = format_message("{}/{}", subdirectory, name);
  const SessionRunHook* previous_hook = std::exchange(get_series(qualified_name).hook, hook);
  if (previous_hook != nullptr && previous_hook != hook) add_source(qualified_name, "+");
  add_source(qualified_name, subdirectory);
}

RUNHOOK_INLINE void ScoreTable::store_metric(std::string_view subdirectory, std::string_view name,
                                             double number, bool is_name_taken, bool is_final) {
  Value& qualified = (*table_)[format_message("{}/{}", subdirectory, name)];
  store_number(qualified, number, is_final);
  if (!is_name_taken) store_number((*table_)[name], number, is_final);
  if (!is_final) qualified.is_alias_ = !is_name_taken;
}

RUNHOOK_INLINE std::optional<double> ScoreTable::find_score(std::string_view name) {
  if (const std::optional<double> number = get_series(name).final_number) return number;
  const Value* value = &(*table_)[name];
  if (!is_new_report(*value) && name.starts_with(step_prefix) && name != step_prefix) {
    value = &(*table_)[name.substr(step_prefix.size())];
    if (!is_step_report(*value)) return std::nullopt;
  }
  if (!is_new_report(*value)) return std::nullopt;
  if (is_step_report(*value)) add_source(name, {});
  // Between agreement rounds, a mean is still this rank's own.
  const Accumulator* sums = value->is_accumulated() ? value->accumulator_.get() : nullptr;
  if (sums != nullptr && sums->unshared_sum && !sums->step_sum.is_empty()) return std::nullopt;
  return value->scalar();
}

RUNHOOK_INLINE void ScoreTable::watch_score(std::string_view name) {
  get_series(name).is_watched = true;
  if (name.starts_with(step_prefix) && name != step_prefix)
    ValueTable::watch_value((*table_)[name.substr(step_prefix.size())], 0);
}

RUNHOOK_INLINE bool ScoreTable::is_unused_spelling(const std::string& name) const {
  for (const std::string& spelling : {name, std::string(step_prefix).append(name)}) {
    const auto found = series_.find(spelling);
    if (found != series_.end() && found->second.is_watched && !found->second.sources.empty())
      return true;
  }
  return false;
}

RUNHOOK_INLINE void ScoreTable::save_scores(Metadata& metadata) const {
  for (const auto& [name, series] : series_) {
    if (series.final_number)
      set_text(metadata, format_message("{}{}", final_key_prefix, name),
               format_bits(*series.final_number));
    if (series.is_watched && !series.sources.empty())
      set_text(metadata, format_message("{}{}", source_key_prefix, name), series.sources.front());
  }
}

RUNHOOK_INLINE void ScoreTable::restore_scores(const Metadata& metadata) {
  for (auto& [name, series] : series_) series.metric_step = -1;
  for_each_with_prefix(metadata, source_key_prefix,
                       [&](std::string_view name, std::string_view source) {
                         if (get_series(name).is_watched) add_source(name, source);
                       });
}

RUNHOOK_INLINE ScoreTable::Series& ScoreTable::get_series(std::string_view name) {
  const auto found = series_.find(name);
  return found != series_.end() ? found->second : series_[std::string(name)];
}

RUNHOOK_INLINE bool ScoreTable::is_new_report(const Value& value) const {
  return value.step() == table_->get_step() && !value.is_restored();
}

RUNHOOK_INLINE bool ScoreTable::is_step_report(const Value& value) {
  return is_new_report(value) && get_series(value.name()).metric_step != value.step();
}

RUNHOOK_INLINE void ScoreTable::store_number(Value& value, double number, bool is_final) {
  Series& series = get_series(value.name());
  if (is_final) {
    series.final_number = number;
    table_->offer_value(value);
  } else {
    series.metric_step = table_->get_step();
    table_->report_hook_number(value, number);
  }
}

RUNHOOK_INLINE void ScoreTable::add_source(std::string_view name, std::string_view source) {
  Series& series = get_series(name);
  std::vector<std::string>& sources = series.sources;
  if (std::find(sources.begin(), sources.end(), source) != sources.end()) return;
  sources.emplace_back(source);
  if (!series.is_watched || sources.size() < 2) return;
  if (series.hook != nullptr)
    throw ConfigError(format_message(
        "the monitored name {} has more than one source: give each EvaluationHook its own "
        "subdirectory, which no name that the step reports begins with",
        quote_json(name)));
  std::vector<std::string> choices;
  choices.reserve(sources.size());
  for (const std::string& subdirectory : sources)
    choices.push_back(subdirectory.empty() ? std::string(step_prefix).append(name)
                                           : format_message("{}/{}", subdirectory, name));
  throw ConfigError(
      format_message("the monitored name {} has more than one source: choose one of {}",
                     quote_json(name), format_name_list(choices)));
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
