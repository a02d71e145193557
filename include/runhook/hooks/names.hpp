#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The names of some values: `"loss"`, `{"loss", "accuracy"}` or a vector of strings. Hooks take
/// this instead of a string, to which two literals in braces would bind as a pair of iterators.
class Names : public std::vector<std::string> {
 public:
  Names() = default;
  ///@{
  /// Copies or moves the names.
  Names(std::initializer_list<std::string> names) : vector(names) {}
  Names(std::vector<std::string> names) : vector(std::move(names)) {}
  Names(const char* name) : vector{name} {}
  Names(const std::string& name) : vector{name} {}
  Names(std::string_view name) : vector{std::string(name)} {}
  ///@}
};

}  // namespace runhook::inline RUNHOOK_ABI
