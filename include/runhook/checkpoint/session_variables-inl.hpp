#pragma once

#include <string>
#include <utility>

#include "runhook/checkpoint/session_variables.hpp"
#include "runhook/core/format.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE SessionVariables::SessionVariables(const Variables& variables)
    : user_variables_(variables) {
  for (const auto& usage : user_variables_.source_usages_) ++usage->session_count;
}

RUNHOOK_INLINE void SessionVariables::unfreeze_variables() {
  for (const auto& usage : user_variables_.source_usages_) --usage->session_count;
  user_variables_.source_usages_.clear();
}

RUNHOOK_INLINE void SessionVariables::add_hook_state(const Variables& state) {
  try {
    hook_state_.track("", state);
  } catch (const ConfigError& error) {
    throw ConfigError(
        format_message("two hooks track their state under one name: {}", error.what()));
  }
}

RUNHOOK_INLINE void SessionVariables::finalize_initial_sizes() const {
  for (const Variables* variables : {&user_variables_, &hook_state_})
    ItemTree::finalize_initial_sizes(*variables, true);
}

RUNHOOK_INLINE Variables SessionVariables::combine_variables() const {
  Variables all;
  all.track("variables", user_variables_);
  all.track("hooks", hook_state_);
  return all;
}

RUNHOOK_INLINE void SessionVariables::call_restore_callbacks() const {
  for (const Variables* variables : {&user_variables_, &hook_state_})
    ItemTree::call_restore_callbacks(*variables);
}

RUNHOOK_INLINE void SessionVariables::set_partially_restored(bool is_partially_restored) const {
  for (const auto& usage : user_variables_.source_usages_)
    usage->is_partially_restored = is_partially_restored;
}

RUNHOOK_INLINE void SessionVariables::throw_if_partially_restored() const {
  for (const auto& usage : user_variables_.source_usages_) {
    if (usage->is_partially_restored)
      throw ConfigError(
          "a failed restore may have left corrupt values in these variables. To start from step 0, "
          "initialize the model again and track it in a new Variables");
  }
}

RUNHOOK_INLINE TrackedItems SessionVariables::list_unexpanded_items() const {
  TrackedItems items = ItemTree::list_items(user_variables_);
  for (TrackedItem& item : ItemTree::list_items(hook_state_, std::string(hook_state_prefix) += '/',
                                                {.allow_non_finite = true}))
    items.push_back(std::move(item));
  return items;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
