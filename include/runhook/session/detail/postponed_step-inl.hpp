#pragma once

#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/variable_guard.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/os/type_name.hpp"
#include "runhook/session/detail/postponed_step.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE std::exception_ptr PostponedStep::postpone_step(const std::exception_ptr& error) {
  if (std::exchange(step_, table_->get_step()) != table_->get_step()) waiting_hooks_.clear();
  if (error_) return error;
  error_ = error;
  return nullptr;
}

RUNHOOK_INLINE void PostponedStep::call_after_run(const HookScheduler::Entry& entry,
                                                  FunctionRef<void()> call) {
  // What a hook only logs cannot change the training.
  const bool may_affect_training = entry.hook->place() < Place::logging;
  const VariableGuard guard(may_affect_training ? variables_->combine_variables() : Variables(),
                            true);
  table_->take_absent_lookup();
  try {
    call();
    if (!table_->take_absent_lookup()) return;
  } catch (const ConfigError&) {
    if (!table_->take_absent_lookup()) throw;
  }
  if (!may_affect_training) return;
  std::vector<std::string> names = guard.list_changed_random_states();
  if (std::optional<std::string> name = guard.find_changed_data())
    names.push_back(std::move(*name));
  if (names.empty()) {
    waiting_hooks_ += identify_hook(entry);
    return;
  }
  throw Error(format_message(
      "step {} cannot be saved without its evaluation: {} needs a value that the step lacks, but "
      "has already changed {}. "
      "Have it check is_evaluation_postponed(), and read the metrics in resume_step",
      table_->get_step(), get_type_name(typeid(*entry.hook)), format_name_list(names)));
}

RUNHOOK_INLINE void PostponedStep::save_state(Metadata& metadata) const {
  if (is_postponed())
    set_text(metadata, postponed_key, format_message("{} {}", *step_, waiting_hooks_));
}

RUNHOOK_INLINE void PostponedStep::restore_state(const Metadata& metadata) {
  std::string_view text = get_text(metadata, postponed_key);
  step_ = parse_integer(take_field(text, ' '));
  waiting_hooks_ = text;
}

RUNHOOK_INLINE std::string PostponedStep::identify_hook(const HookScheduler::Entry& entry) const {
  int index = 0;
  for (const HookScheduler::Entry* other = scheduler_->get_entries().data(); other != &entry;
       ++other) {
    if (other->is_chief_only == entry.is_chief_only && typeid(*other->hook) == typeid(*entry.hook))
      ++index;
  }
  return format_message("[{} {:d} {}]", index, entry.is_chief_only,
                        get_type_name(typeid(*entry.hook)));
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
