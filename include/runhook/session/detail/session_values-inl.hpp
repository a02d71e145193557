#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/item_tree.hpp"
#include "runhook/core/text.hpp"
#include "runhook/session/detail/session_values.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Whether one insertion, deletion, substitution or transposition turns `a` into `b`.
inline bool is_within_one_edit(std::string_view a, std::string_view b) {
  while (!a.empty() && !b.empty() && a.front() == b.front()) a.remove_prefix(1), b.remove_prefix(1);
  while (!a.empty() && !b.empty() && a.back() == b.back()) a.remove_suffix(1), b.remove_suffix(1);
  return (a.size() <= 1 && b.size() <= 1) ||
         (a.size() == 2 && b.size() == 2 && a[0] == b[1] && a[1] == b[0]);
}

RUNHOOK_INLINE bool SessionValues::is_variable(std::string_view name) const {
  return variables_->find_variable(name) != nullptr;
}

RUNHOOK_INLINE void SessionValues::report_metrics(std::string_view subdirectory,
                                                  const Metrics& metrics, bool is_final) {
  for (const auto& [name, number] : metrics)
    scores_.add_metric_source(scheduler_->get_current_hook(), subdirectory, name);
  for (const auto& [name, number] : metrics) {
    const bool is_name_taken =
        get_table()[name].step() == get_table().get_step() || is_variable(name);
    scores_.store_metric(subdirectory, name, number, is_name_taken, is_final);
  }
}

RUNHOOK_INLINE std::optional<double> SessionValues::find_score(std::string_view name) const {
  if (const std::optional<double> score = scores_.find_score(name)) return score;
  if (get_table().get_step() == restored_step_ || !is_variable(name)) return std::nullopt;
  return scalar(name);
}

RUNHOOK_INLINE void SessionValues::save_numbers(Metadata& metadata) const {
  for (const auto& value : get_table().get_values()) {
    if (!value->is_number() || value->step() < 0 || value->step() > get_table().get_step())
      continue;
    set_text(metadata, format_message("{}{}", reported_key_prefix, value->name()),
             format_message("{} {}{}", value->step(), format_bits(value->scalar()),
                            value->is_alias_ ? " alias" : ""));
  }
  means_.save_windows(metadata);
  scores_.save_scores(metadata);
}

RUNHOOK_INLINE void SessionValues::restore_numbers(const Metadata& metadata) {
  restored_step_ = get_table().get_step();
  for_each_with_prefix(
      metadata, reported_key_prefix, [&](std::string_view name, std::string_view text) {
        const std::optional<std::int64_t> step = parse_integer(take_field(text, ' '));
        const std::optional<double> number = parse_bits(take_field(text, ' '));
        if (step && number)
          get_table().restore_number(name, *step, *number).is_alias_ = text == "alias";
      });
  means_.restore_windows(metadata);
  scores_.restore_scores(metadata);
}

RUNHOOK_INLINE void SessionValues::warn_of_misspelt_names(WarningCallback warn) const {
  for (const std::string& name : list_unreported_fetches()) {
    for (const auto& value : get_table().get_values()) {
      if (!ValueTable::was_ever_offered(*value) || !is_within_one_edit(name, value->name()))
        continue;
      warn(format_message(
          "a hook is waiting for {}, which no step has reported so far. Was {} meant?",
          quote_json(name), quote_json(value->name())));
      break;
    }
  }
}

RUNHOOK_INLINE void SessionValues::warn_of_unused_names(SessionRunContext& context) const {
  std::vector<std::string> reported_names;
  for (const auto& value : get_table().get_values()) {
    const std::int64_t unread_count = ValueTable::get_unread_feed_count(*value);
    if (unread_count > 0 && unread_count < max_unread_feed_count)
      warn_of_unread_feed(context, value->name());
    if (ValueTable::was_ever_offered(*value)) reported_names.push_back(value->name());
  }
  if (const std::vector<std::string> names = list_unreported_fetches();
      !names.empty() && context.is_chief())
    context.warn("hooks asked for {}, which no step reported. Reported: {}",
                 format_name_list(names), format_name_list(reported_names));
}

RUNHOOK_INLINE double SessionValues::get_window_mean(const Value& value) const {
  return means_.get_mean(scheduler_->get_current_hook(), value);
}

RUNHOOK_INLINE double SessionValues::convert_to_scalar(std::string_view name) const {
  return Value::get_only_element(name, tensor(name));
}

RUNHOOK_INLINE TensorView SessionValues::view_variable(std::string_view name) const {
  const std::shared_ptr<Variable> variable = variables_->find_variable(name);
  if (!variable) throw_name_not_found(name);
  std::optional<TensorView> result;
  variable->read([&](const TensorView& view) {
    result = variable->is_addressable() ? view : get_table()[name].store_copy(view);
  });
  return *result;
}

RUNHOOK_INLINE std::vector<std::string> SessionValues::list_unreported_fetches() const {
  std::vector<std::string> names;
  for (const auto& value : get_table().get_values()) {
    if (ValueTable::was_ever_fetched(*value) && !ValueTable::was_ever_offered(*value) &&
        !is_variable(value->name()) && !scores_.is_unused_spelling(value->name()))
      names.push_back(value->name());
  }
  return names;
}

RUNHOOK_INLINE void SessionValues::throw_name_not_found(std::string_view name) const {
  get_table().note_absent_lookup();
  std::vector<std::string> reported_names;
  for (const Value& value : *this) reported_names.push_back(value.name());
  std::vector<std::string> tracked_names;
  for (const TrackedItem& item : flatten_variables(variables_->get_user_variables()))
    tracked_names.push_back(item.name);
  const Value& value = get_table()[name];
  const char* advice =
      value.was_offered_ && !get_table().is_fetched(value)
          ? "A tensor or a callable is stored only if a hook fetches it in before_run. "
          : "";
  throw ConfigError(format_message(
      "a hook asked for {}, which step {} does not have. {}Reported: {}. Tracked: {}",
      quote_json(name), get_table().get_step(), advice, format_name_list(reported_names),
      format_name_list(tracked_names)));
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
