#pragma once

#include <string>

#include "runhook/state/variable.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A copy of a variable's value.
class SavedValue {
 public:
  explicit SavedValue(const Variable& variable);

  const TensorSpec& get_spec() const { return spec_; }
  void write_to(Variable& variable) const;
  friend bool operator==(const SavedValue&, const SavedValue&) = default;

 private:
  TensorSpec spec_;
  std::string bytes_;  // In row-major order.
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/state/saved_value-inl.hpp"
#endif
