#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/checkpoint_writer.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/item_tree.hpp"
#include "runhook/checkpoint/snapshot.hpp"
#include "runhook/checkpoint/variable_guard.hpp"
#include "runhook/core/format.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

/// Gives a group's load function the values that its save function has written.
class SavedGroupReader final : public GroupReader {
 public:
  StringMap<SavedValue> values;

  std::vector<std::string> names() const override {
    std::vector<std::string> result;
    for (const auto& [name, value] : values) result.push_back(name);
    return result;
  }
  std::optional<TensorSpec> spec(std::string_view name) const override {
    const auto found = values.find(name);
    return found == values.end() ? std::nullopt : std::optional(found->second.get_spec());
  }

 private:
  void read_variable(std::string_view name, Variable& variable) override {
    const auto found = values.find(name);
    if (found == values.end())
      throw ConfigError(
          format_message("a group reads {}, which it does not write", quote_json(name)));
    found->second.write_to(variable);
  }
};

}  // namespace detail

RUNHOOK_INLINE VariableGuard::VariableGuard(const Variables& variables, bool includes_data)
    : variables_(variables), random_states_(copy_random_states()) {
  if (includes_data) fingerprints_ = compute_fingerprints();
}

RUNHOOK_INLINE std::vector<std::string> VariableGuard::list_changed_random_states() const {
  std::vector<std::string> names;
  for (const auto& [name, value] : copy_random_states()) {
    const auto original = random_states_.find(name);
    if (original != random_states_.end() && original->second != value) names.push_back(name);
  }
  return names;
}

RUNHOOK_INLINE void VariableGuard::restore_random_states() const {
  using namespace detail;
  const std::vector<std::string> names = list_changed_random_states();
  if (names.empty()) return;
  for (const TrackedItem& item : flatten_variables(variables_)) {
    const auto first =
        std::lower_bound(names.begin(), names.end(), item.group ? item.name + '/' : item.name);
    if (first == names.end()) continue;
    if (item.variable && *first == item.name) random_states_.at(item.name).write_to(*item.variable);
    if (!item.group || !is_under_prefix(*first, item.name)) continue;
    // A group can only be loaded whole.
    SavedGroupReader reader;
    for_each_variable(item, [&](const std::string& name, const Variable& variable) {
      const auto original = random_states_.find(name);
      reader.values.try_emplace(name.substr(item.name.size() + 1), original != random_states_.end()
                                                                       ? original->second
                                                                       : SavedValue(variable));
    });
    item.group->load(reader);
  }
}

RUNHOOK_INLINE std::optional<std::string> VariableGuard::find_changed_data() const {
  if (!fingerprints_) return std::nullopt;
  const Metadata current = compute_fingerprints();
  for (const Metadata* fingerprints : {&current, &*fingerprints_}) {
    for (const auto& [name, fingerprint] : *fingerprints) {
      if (detail::get_text(current, name) != detail::get_text(*fingerprints_, name)) return name;
    }
  }
  return std::nullopt;
}

RUNHOOK_INLINE VariableGuard::SavedValues VariableGuard::copy_random_states() const {
  SavedValues states;
  for (const detail::TrackedItem& item : detail::flatten_variables(variables_)) {
    detail::for_each_variable(item, [&](const std::string& name, const Variable& variable) {
      if (variable.is_random_state()) states.try_emplace(name, variable);
    });
  }
  return states;
}

RUNHOOK_INLINE Metadata VariableGuard::compute_fingerprints() const {
  using namespace detail;
  Snapshot snapshot(flatten_variables(variables_));
  compute_checksums(snapshot, NonFinitePolicy::allow);
  Metadata fingerprints;
  for (const TensorEntry& entry : snapshot.get_entries()) {
    if (!random_states_.contains(entry.name))
      set_text(fingerprints, entry.name,
               format_message("{} {}", entry.crc32c, to_string(Shape(entry.shape))));
  }
  return fingerprints;
}

}  // namespace runhook::inline RUNHOOK_ABI
