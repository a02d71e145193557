#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "runhook/core/containers.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/state/tracked_item.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

class GroupEnumerator final : public GroupWriter {
 public:
  GroupEnumerator(std::string_view prefix, NamedVariableVisitor visit)
      : prefix_(prefix), visit_(visit) {}

 private:
  void write_variable(std::string_view name, const Variable& variable) override {
    const std::string full_name = format_message("{}/{}", prefix_, name);
    validate_tensor_name(full_name);
    if (!names_.insert(full_name).second)
      throw ConfigError(format_message("a group wrote {} twice", quote_json(full_name)));
    visit_(full_name, variable);
  }

  std::string_view prefix_;
  NamedVariableVisitor visit_;
  StringSet names_;
};

RUNHOOK_INLINE void for_each_variable(const TrackedItem& item, NamedVariableVisitor visit) {
  if (item.variable) return visit(item.name, *item.variable);
  if (!item.group) return;
  GroupEnumerator enumerator(item.name, visit);
  item.group->save(enumerator);
}

RUNHOOK_INLINE TrackOptions merge_options(const TrackOptions& a, const TrackOptions& b) {
  return {.resizable = a.resizable || b.resizable,
          .allow_non_finite = a.allow_non_finite || b.allow_non_finite,
          .per_rank = a.per_rank || b.per_rank,
          .optional = a.optional || b.optional,
          .shard = a.shard ? a.shard : b.shard,
          .on_rank_count_change = a.on_rank_count_change != OnRankCountChange::fail
                                      ? a.on_rank_count_change
                                      : b.on_rank_count_change};
}

RUNHOOK_INLINE Shape get_size(const TrackedItem& item) {
  return item.container ? item.container->get_size() : item.variable->spec().shape;
}

RUNHOOK_INLINE bool is_empty_at(const TrackedItem& item, const Shape& size) {
  return item.container ? item.container->is_empty_at(size) : size.element_count() == 0;
}

RUNHOOK_INLINE PartitionedItems partition_items(TrackedItems items, bool is_distributed) {
  if (!is_distributed) return {std::move(items), {}};
  PartitionedItems result;
  for (TrackedItem& item : items)
    (item.options.per_rank || item.options.shard ? result.per_rank : result.replicated)
        .push_back(std::move(item));
  return result;
}

RUNHOOK_INLINE bool is_under_prefix(std::string_view name, std::string_view prefix) {
  return name.size() > prefix.size() && name[prefix.size()] == '/' && name.starts_with(prefix);
}

RUNHOOK_INLINE void validate_tensor_name(std::string_view name) {
  if (name.empty() || name == "__metadata__" || !is_utf8(name)) {
    throw ConfigError(
        format_message("{} cannot name a variable: use UTF-8 that is not empty or \"__metadata__\"",
                       quote_json(name)));
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
