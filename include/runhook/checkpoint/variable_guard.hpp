#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runhook/checkpoint/tensor_entry.hpp"
#include "runhook/checkpoint/variables.hpp"
#include "runhook/core/containers.hpp"
#include "runhook/state/saved_value.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Notices what code that should only read the variables, such as an evaluation, has changed.
class VariableGuard {
 public:
  /// Copies the random engines and distributions. With `includes_data` it also reads every other
  /// variable once, for its checksum. The tracked objects must outlive it.
  VariableGuard(const Variables& variables, bool includes_data);

  /// The sorted names of the random states that have changed since construction.
  std::vector<std::string> list_changed_random_states() const;
  /// Gives the random states the values that they had at construction.
  void restore_random_states() const;
  /// The name of a changed variable that is not a random state, if `includes_data` was set.
  std::optional<std::string> find_changed_data() const;

 private:
  using SavedValues = detail::StringMap<detail::SavedValue>;

  SavedValues copy_random_states() const;
  Metadata compute_fingerprints() const;

  Variables variables_;
  SavedValues random_states_;
  std::optional<Metadata> fingerprints_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/variable_guard-inl.hpp"
#endif
