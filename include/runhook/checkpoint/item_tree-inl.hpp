#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "runhook/checkpoint/item_tree.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/state/columns.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline bool needs_record(const TrackedItem& item) {
  return item.container || (item.variable && (!item.variable->is_text() ||
                                              !item.variable->find_save_error().empty()));
}

RUNHOOK_INLINE TrackedItems ItemTree::list_items(const Variables& variables,
                                                 const std::string& prefix,
                                                 const TrackOptions& inherited) {
  TrackedItems items;
  items.reserve(variables.entries_->size());
  for (const auto& [name, entry] : *variables.entries_) {
    TrackedItem& item = items.emplace_back(entry);
    item.name.assign(prefix).append(name);
    item.options = merge_options(entry.options, inherited);
  }
  return items;
}

RUNHOOK_INLINE TrackedItems ItemTree::list_contents(const TrackedItem& parent,
                                                    FunctionRef<void(Variables&)> track) {
  if (parent.depth == max_depth)
    throw ConfigError(format_message(
        "the containers of {} are nested more than {} deep",
        quote_json(std::string_view(parent.name).substr(0, parent.name.find('/'))), max_depth));
  TrackedItems items = list_items(track_contents(track), parent.name + '/', parent.options);
  for (TrackedItem& item : items) {
    item.depth = parent.depth + 1;
    item.is_dynamic = parent.is_dynamic || !parent.container->has_fixed_size();
    if (!parent.initial_size) continue;
    const auto& sizes = parent.initial_size->contents;
    const auto found = sizes.find(std::string_view(item.name).substr(parent.name.size() + 1));
    if (found != sizes.end()) item.initial_size = found->second;
  }
  return items;
}

RUNHOOK_INLINE TrackedItems ItemTree::list_columns(const TrackedItem& sequence, std::size_t count,
                                                   bool may_construct) {
  TrackedItems columns;
  const Sequence& elements = *sequence.container->get_sequence();
  probe_prototype(
      elements, may_construct, [&](void* element, Variables& /*probing*/, FieldProbe& probe) {
        bool is_columnar = !probe.is_rejected;
        if (!is_columnar) return;
        for (TrackedItem& field : flatten_variables(track_contents(
                 [&](Variables& fields) { elements.track_element(fields, "_", element); }))) {
          if (field.container) continue;
          field.variable->read([&](const TensorView& view) {
            is_columnar = is_columnar &&
                          ColumnVariable::is_field_of(element, elements.get_element_size(), view);
            if (!is_columnar) return;
            columns.push_back({.name = field.name.replace(0, 1, sequence.name),
                               .options = merge_options(field.options, sequence.options),
                               .variable = std::shared_ptr<Variable>(
                                   new ColumnVariable(sequence.container, count, element, view)),
                               .is_dynamic = true,
                               .is_column = true,
                               .holds_scalars = field.holds_scalars || view.rank() == 0});
          });
        }
        if (!is_columnar) columns.clear();
      });
  return columns;
}

RUNHOOK_INLINE TrackedItems ItemTree::flatten_items(TrackedItems items) {
  if (std::none_of(items.begin(), items.end(),
                   [](const TrackedItem& item) { return item.container != nullptr; }))
    return items;
  TrackedItems output;
  for (TrackedItem& item : items) append_flattened(output, std::move(item));
  return output;
}

RUNHOOK_INLINE std::shared_ptr<Variable> ItemTree::find_variable(const Variables& variables,
                                                                 std::string_view name) {
  const auto found = variables.entries_->find(name);
  const auto* owner = found != variables.entries_->end() ? &*found : variables.find_owner(name);
  if (owner == nullptr) return nullptr;
  TrackedItem item = owner->second;
  if (!item.container) return item.variable;
  item.name = owner->first;
  const std::string_view inner_name = name.substr(std::min(name.size(), item.name.size() + 1));
  const Sequence* sequence = item.container->get_sequence();
  if (sequence == nullptr)
    return find_variable(
        track_contents([&](Variables& contents) { item.container->track_contents(contents); }),
        inner_name);

  const auto index = static_cast<std::size_t>(
      parse_integer(inner_name.substr(0, inner_name.find('/'))).value_or(-1));
  if (index < sequence->get_count()) {
    const Variables element = track_contents([&](Variables& contents) {
      sequence->track_element(contents, std::to_string(index), sequence->get_element(index));
    });
    if (auto variable = find_variable(element, inner_name)) return variable;
  }
  for (const TrackedItem& column : list_columns(item, sequence->get_count())) {
    if (column.name == name) return column.variable;
  }
  return nullptr;
}

RUNHOOK_INLINE void record_initial_size(TrackedItem& item) {
  if (!needs_record(item)) return;
  item.initial_size = std::make_shared<InitialSize>();
  ItemTree::record_size(item, *item.initial_size, true);
}

RUNHOOK_INLINE void ItemTree::finalize_initial_sizes(const Variables& variables, bool is_start) {
  for (const auto& [name, entry] : *variables.entries_) {
    if (entry.initial_size && !std::exchange(entry.initial_size->is_final, true) && is_start)
      record_size(entry, *entry.initial_size, false);
  }
}

RUNHOOK_INLINE void ItemTree::call_restore_callbacks(const Variables& variables, int depth) {
  for (const auto& [name, entry] : *variables.entries_) {
    if (!entry.container || depth == max_depth) continue;
    bool may_have_callback = true;
    if (const Sequence* sequence = entry.container->get_sequence()) {
      probe_prototype(*sequence, false,
                      [&](void* /*element*/, Variables& /*probing*/, FieldProbe& probe) {
                        may_have_callback = probe.has_callback || probe.is_rejected;
                      });
    }
    Container& container = *entry.container;
    if (may_have_callback)
      call_restore_callbacks(
          track_contents([&](Variables& contents) { container.track_contents(contents); }),
          depth + 1);
  }
  for (const auto& callback : variables.restore_callbacks_) callback();
}

RUNHOOK_INLINE Variables ItemTree::track_contents(FunctionRef<void(Variables&)> track) {
  Variables contents;
  contents.holds_contents_ = true;
  track(contents);
  return contents;
}

RUNHOOK_INLINE void ItemTree::probe_prototype(
    const Sequence& sequence, bool may_construct,
    FunctionRef<void(void* element, Variables& probing, FieldProbe&)> use) {
  sequence.with_prototype(may_construct, [&](void* element) {
    FieldProbe probe{element};
    Variables probing;
    probing.probe_ = &probe;
    sequence.track_element(probing, {}, element);
    use(element, probing, probe);
  });
}

/// A `track_state` may choose its fields by a member that is not tracked.
RUNHOOK_INLINE bool ItemTree::has_uniform_fields(const Sequence& sequence) {
  bool is_uniform = false;
  probe_prototype(sequence, false, [&](void* /*element*/, Variables& probing, FieldProbe& probe) {
    is_uniform = !probe.is_rejected && sequence.matches_signature(probing, probe);
  });
  return is_uniform;
}

RUNHOOK_INLINE void ItemTree::append_flattened(TrackedItems& output, TrackedItem item) {
  TrackedItems contents;
  if (item.container) {
    const Sequence* sequence = item.container->get_sequence();
    if (sequence != nullptr && has_uniform_fields(*sequence))
      contents = list_columns(item, sequence->get_count());
    item.is_column = !contents.empty();
    if (!item.is_column)
      contents = list_contents(
          item, [&](Variables& variables) { item.container->track_contents(variables); });
  }
  output.push_back(std::move(item));
  for (TrackedItem& content : contents) append_flattened(output, std::move(content));
}

RUNHOOK_INLINE void ItemTree::record_size(const TrackedItem& item, InitialSize& size, bool is_new) {
  size.at_start = get_size(item);
  if (is_new) size.when_tracked = size.at_start;
  if (item.variable && item.variable->is_text()) size.value.emplace(*item.variable);
  if (!item.container) return;
  // The fields of columns have no size to change.
  const Sequence* sequence = item.container->get_sequence();
  if (sequence != nullptr && !list_columns(item, 0).empty()) return;
  for (const TrackedItem& content : list_contents(
           item, [&](Variables& variables) { item.container->track_contents(variables); })) {
    if (!needs_record(content)) continue;
    std::shared_ptr<InitialSize>& content_size =
        size.contents[content.name.substr(item.name.size() + 1)];
    const bool is_new_content = !content_size;
    if (is_new_content) content_size = std::make_shared<InitialSize>();
    record_size(content, *content_size, is_new_content);
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
