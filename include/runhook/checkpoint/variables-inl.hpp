#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "runhook/checkpoint/item_tree.hpp"
#include "runhook/checkpoint/variables.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE void detail::track_container(Variables& variables, std::string_view name,
                                            Container* container) {
  variables.adopt_container(name, container, {});
}

RUNHOOK_INLINE Variables::Variables() : entries_(new Entries), usage_(new Usage) {}

RUNHOOK_INLINE Variables::Variables(const Variables& other)
    : entries_(other.entries_), restore_callbacks_(other.restore_callbacks_), usage_(new Usage) {
  add_source(other);
}

RUNHOOK_INLINE Variables& Variables::operator=(const Variables& other) {
  throw_if_in_use("");
  Variables copy(other);
  entries_.swap(copy.entries_);
  restore_callbacks_.swap(copy.restore_callbacks_);
  source_usages_.swap(copy.source_usages_);
  return *this;
}

RUNHOOK_INLINE Variables::~Variables() = default;

RUNHOOK_INLINE void Variables::track(std::string_view name, std::shared_ptr<Variable> variable,
                                     const TrackOptions& options) {
  if (!variable)
    throw ConfigError(
        detail::format_message("cannot track {}: the variable is null", detail::quote_json(name)));
  add_entry(name, {.options = options, .variable = std::move(variable)});
}

RUNHOOK_INLINE void Variables::track(std::string_view prefix, const Variables& nested,
                                     const TrackOptions& options) {
  if (&nested == this) throw ConfigError("a Variables cannot be nested in itself");
  for (const auto& [name, entry] : *nested.entries_) {
    detail::TrackedItem copy = entry;
    copy.options = detail::merge_options(entry.options, options);
    add_entry(prefix.empty() ? name : detail::format_message("{}/{}", prefix, name),
              std::move(copy));
  }
  for (const auto& callback : nested.restore_callbacks_) after_restore(callback);
  add_source(nested);
}

RUNHOOK_INLINE void Variables::track_group(std::string_view prefix,
                                           std::function<void(GroupWriter&)> save,
                                           std::function<void(GroupReader&)> load,
                                           const TrackOptions& options) {
  if (!save || !load)
    throw ConfigError(detail::format_message("the group {} needs both a save and a load function",
                                             detail::quote_json(prefix)));
  if (prefix.ends_with('/')) prefix.remove_suffix(1);
  add_entry(prefix, {.options = options,
                     .group = std::shared_ptr<const detail::Group>(
                         new detail::Group{std::move(save), std::move(load)})});
}

RUNHOOK_INLINE void Variables::after_restore(std::function<void()> callback) {
  if (!callback) throw ConfigError("after_restore needs a function");
  throw_if_in_use("after_restore");
  if (probe_ != nullptr) {
    probe_->has_callback = true;
  } else {
    restore_callbacks_.push_back(std::move(callback));
  }
}

RUNHOOK_INLINE void Variables::adopt_variable(std::string_view name, Variable* variable,
                                              const TrackOptions& options, bool is_view) {
  std::shared_ptr<Variable> owner(variable);
  // Within a container a view is taken anew at each use, so it can be empty for a time.
  if (is_view) {
    owner->read([&](const TensorView& view) {
      if (view.data() != nullptr || (holds_contents_ && view.size() == 0)) return;
      throw ConfigError(
          detail::format_message("cannot track {}: it is a view of a null pointer, and would not "
                                 "follow a later allocation. Track the "
                                 "container itself, or use track_buffer",
                                 detail::quote_json(name)));
    });
  }
  track(name, std::move(owner), options);
}

RUNHOOK_INLINE void Variables::adopt_container(std::string_view name, detail::Container* container,
                                               const TrackOptions& options) {
  add_entry(name, {.options = options, .container = std::shared_ptr<detail::Container>(container)});
}

RUNHOOK_INLINE void Variables::add_members(std::string_view name, const TrackOptions& options,
                                           FunctionRef<void(Variables&)> track_all) {
  Variables members;
  members.holds_contents_ = holds_contents_;
  track_all(members);
  track(name, members, options);
}

RUNHOOK_INLINE void Variables::add_entry(std::string_view name, detail::TrackedItem entry) {
  using namespace detail;
  if (probe_ != nullptr) {
    probe_->is_rejected = true;
    return;
  }
  throw_if_in_use(name);
  validate_tensor_name(name);
  if (name == hook_state_prefix || is_hook_state(name))
    throw ConfigError(format_message(
        "cannot track {}: that prefix is reserved for the state of hooks", quote_json(name)));
  if (entry.options.shard && (!entry.variable || entry.variable->is_text()))
    throw ConfigError(format_message(
        "cannot track {} as a shard: only one tensor of numbers can be a block of a larger one",
        quote_json(name)));
  std::string key(name);
  if (const std::string* conflict = find_conflict(key, entry))
    throw ConfigError(
        format_message("cannot track {}: {} is already tracked, so choose another name",
                       quote_json(name), quote_json(*conflict)));
  if (!holds_contents_ && !entry.initial_size) {
    entry.name = key;  // For error messages.
    record_initial_size(entry);
  }
  if (entries_.use_count() > 1) entries_.reset(new Entries(*entries_));
  entries_->emplace(std::move(key), std::move(entry));
}

RUNHOOK_INLINE void Variables::add_source(const Variables& source) {
  source_usages_.push_back(source.usage_);
  for (const auto& usage : source.source_usages_) source_usages_.push_back(usage);
}

RUNHOOK_INLINE void Variables::throw_if_in_use(std::string_view name) const {
  if (usage_->session_count == 0) return;
  throw ConfigError(
      detail::format_message("cannot track {}: an open session already uses these variables and "
                             "would not save it. Track everything before constructing the session",
                             detail::quote_json(name)));
}

RUNHOOK_INLINE const std::string* Variables::find_conflict(const std::string& name,
                                                           const detail::TrackedItem& entry) const {
  if (const auto same = entries_->find(std::string_view(name)); same != entries_->end())
    return &same->first;
  if (const auto* owner = find_owner(name)) return &owner->first;
  if (entry.variable) return nullptr;
  const auto next = entries_->lower_bound(name + '/');
  return next != entries_->end() && detail::is_under_prefix(next->first, name) ? &next->first
                                                                               : nullptr;
}

RUNHOOK_INLINE const Variables::Entries::value_type* Variables::find_owner(
    std::string_view name) const {
  for (auto slash = name.find('/'); slash != std::string_view::npos;
       slash = name.find('/', slash + 1)) {
    const auto found = entries_->find(name.substr(0, slash));
    if (found != entries_->end() && !found->second.variable) return &*found;
  }
  return nullptr;
}

}  // namespace runhook::inline RUNHOOK_ABI
