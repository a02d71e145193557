#pragma once

#include <memory>
#include <string_view>

#include "runhook/checkpoint/item_tree.hpp"
#include "runhook/core/containers.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// What a session checkpoints: the user's variables, which it freezes, and the hooks' state.
class SessionVariables {
 public:
  explicit SessionVariables(const Variables& variables);
  SessionVariables(const SessionVariables&) = delete;
  SessionVariables& operator=(const SessionVariables&) = delete;
  ~SessionVariables() { unfreeze_variables(); }

  /// Allows `track` on the user's `Variables` again.
  void unfreeze_variables();
  void add_hook_state(const Variables& state);
  /// Records the sizes with which the program starts.
  void finalize_initial_sizes() const;
  void call_restore_callbacks() const;

  const Variables& get_user_variables() const { return user_variables_; }
  /// The user's variables under "variables/", and the hooks' state under "hooks/".
  Variables combine_variables() const;
  TrackedItems list_unexpanded_items() const;
  TrackedItems list_all_items() const { return ItemTree::flatten_items(list_unexpanded_items()); }
  /// The user's variable of this name, or null.
  std::shared_ptr<Variable> find_variable(std::string_view name) const {
    return ItemTree::find_variable(user_variables_, name);
  }

  /// A restore loads while it verifies, so a failed one may leave corrupt values. The mark outlasts
  /// the session.
  void set_partially_restored(bool is_partially_restored) const;
  void throw_if_partially_restored() const;

 private:
  Variables user_variables_;
  Variables hook_state_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/session_variables-inl.hpp"
#endif
