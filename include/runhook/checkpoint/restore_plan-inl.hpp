#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/checkpoint/container_matcher.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/restore_plan.hpp"
#include "runhook/checkpoint/tensor_loader.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/tensor/kernels/chunks.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

class RestorePlan::GroupLoader final : public GroupReader {
 public:
  GroupLoader(RestorePlan& plan, const TrackedItem& group) : plan_(&plan), group_(&group) {}

  std::vector<std::string> names() const override {
    std::vector<std::string> result;
    plan_->source_->for_each_under(
        group_->name,
        [&](std::string_view name, const SourceTensor& /*tensor*/) { result.emplace_back(name); });
    return result;
  }

  std::optional<TensorSpec> spec(std::string_view name) const override {
    const std::optional<SourceTensor> tensor = plan_->source_->find_tensor(get_full_name(name));
    const std::optional<DType> dtype = tensor ? parse_dtype(tensor->entry->dtype) : std::nullopt;
    if (!dtype) return std::nullopt;
    return TensorSpec{*dtype, tensor->get_shape()};
  }

  std::optional<std::int64_t> get_step() const override {
    return plan_->source_->get_reader().step();
  }
  bool is_warm_start() const override { return plan_->scope_.kind == RestoreKind::warm_start; }
  void warn(std::string_view text) override {
    plan_->warnings_.push_back(format_message("{}: {}", quote_json(group_->name), text));
  }

 private:
  std::string get_full_name(std::string_view name) const {
    return format_message("{}/{}", group_->name, name);
  }

  void read_variable(std::string_view name, Variable& variable) override {
    const TrackedItem item{
        get_full_name(name), {.resizable = true}, {std::shared_ptr<void>(), &variable}};
    const std::optional<SourceTensor> tensor = plan_->source_->find_tensor(item.name);
    if (!tensor)
      throw CheckpointError(format_message(
          "{} has no tensor {}", format_path(plan_->source_->get_path()), quote_json(item.name)));
    plan_->check_compatibility(item, *tensor);
    plan_->throw_if_incompatible();
    plan_->load_variable(*tensor, variable);
  }

  RestorePlan* plan_;
  const TrackedItem* group_;
};

RUNHOOK_INLINE RestorePlan::RestorePlan(TensorSource& source, TrackedItems items,
                                        const RestoreScope& scope)
    : source_(&source), scope_(scope), usages_(source.get_tensors().size()) {
  actions_.loads.reserve(items.size());
  skip_other_shards();
  match_items(std::move(items), actions_);
  if (scope.kind != RestoreKind::resume) remove_tied_items();
  reject_unmatched_names();
}

RUNHOOK_INLINE std::vector<std::string> RestorePlan::list_unused_names() const {
  std::vector<std::string> names(unused_shard_names_.begin(), unused_shard_names_.end());
  for (const SourceTensor& tensor : source_->get_tensors()) {
    if (usages_[tensor.index] == Usage::unused && !is_hook_state(tensor.entry->name))
      names.push_back(tensor.entry->name);
  }
  return names;
}

RUNHOOK_INLINE std::vector<std::string> RestorePlan::list_matched_names() const {
  std::vector<std::string> names;
  names.reserve(actions_.loads.size() + other_matched_names_.size());
  for (const Load& load : actions_.loads) names.push_back(load.item.name);
  names.insert(names.end(), other_matched_names_.begin(), other_matched_names_.end());
  return names;
}

RUNHOOK_INLINE void RestorePlan::throw_if_incompatible(std::string_view advice) const {
  constexpr std::size_t max_line_count = 100;
  if (incompatibilities_.empty()) return;
  std::vector<std::string> lines = incompatibilities_;
  if (lines.size() > max_line_count) {
    lines.resize(max_line_count);
    lines.push_back(format_message("and {} more", incompatibilities_.size() - max_line_count));
  }
  throw CheckpointError(format_message("{} is incompatible with the tracked variables:\n  {}{}",
                                       format_path(source_->get_path()),
                                       join_strings(lines, "\n  "), advice));
}

RUNHOOK_INLINE void RestorePlan::verify_then_load() {
  verify_tensors(true);
  load_items();
}

RUNHOOK_INLINE void RestorePlan::verify_while_loading() {
  verify_tensors(false);
  load_items();
}

// Matching.

RUNHOOK_INLINE bool RestorePlan::is_selected(const TrackedItem& item) const {
  if (scope_.per_rank && is_rank_state(item) != *scope_.per_rank) return false;
  const bool is_whole = !item.variable || item.is_column;
  return item.name.starts_with(scope_.prefix) || (is_whole && item.name + '/' == scope_.prefix);
}

RUNHOOK_INLINE void RestorePlan::match_items(TrackedItems items, Actions& actions) {
  for (TrackedItem& item : items) {
    const auto policies = scope_.discarding_policies;
    if (is_rank_state(item) && std::find(policies.begin(), policies.end(),
                                         item.options.on_rank_count_change) != policies.end()) {
      discard_item(std::move(item));
    } else if (item.container) {
      match_container(std::move(item), actions);
    } else if (is_selected(item) && item.variable) {
      match_variable(std::move(item), actions);
    } else if (is_selected(item)) {
      match_group(item, item.depth > 0 ? actions : outer_groups_);
    }
  }
}

RUNHOOK_INLINE void RestorePlan::match_variable(TrackedItem item, Actions& actions) {
  if (auto shards = source_->find_shards(item.name, item.options.shard.has_value()))
    return match_shards(item, std::move(*shards), actions);
  const std::optional<SourceTensor> tensor = source_->find_tensor(item.name);
  if (!tensor) {
    if (!match_elements_of_version_1(item, actions)) missing_items_.push_back(std::move(item));
    return;
  }
  check_compatibility(item, *tensor);
  const bool is_verified_first = tensor->row || item.options.optional || is_hook_state(item.name);
  mark_as_used(*tensor, is_verified_first ? Usage::verified_first : Usage::verified_while_loading);
  actions.loads.push_back({std::move(item), *tensor});
}

/// A variable that is not a shard takes the whole tensor.
RUNHOOK_INLINE void RestorePlan::match_shards(const TrackedItem& item, ShardedTensor tensor,
                                              Actions& actions) {
  other_matched_names_.push_back(item.name);
  unused_shard_names_.erase(tensor.name);
  if (tensor.whole) mark_as_used(*tensor.whole, Usage::skipped);
  const Shape& global_shape = tensor.layout.global_shape;
  if (item.variable->is_text() || is_rank_state(item))
    return reject_item(item, "the file has it in shards");
  if (item.options.shard && Shape(item.options.shard->global_shape) != global_shape)
    return reject_item(item,
                       format_message("its global_shape is {} in the program and {} in the file",
                                      to_string(Shape(item.options.shard->global_shape)),
                                      to_string(global_shape)));
  const ShardBlock block = item.options.shard
                               ? get_own_block(item)
                               : ShardBlock{0, make_zeros(global_shape.rank()), global_shape};
  const TensorEntry entry{.dtype = tensor.layout.dtype,
                          .shape = {block.shape.begin(), block.shape.end()}};
  check_compatibility(item, {.entry = &entry});

  const auto load =
      std::make_shared<ShardLoad>(*source_, std::move(tensor), block, scope_.thread_count);
  shard_checks_.emplace_back(load, item.options.optional || is_hook_state(item.name));
  actions.shard_loads.emplace_back(
      [load, variable = item.variable] { load->load_variable(*variable); });
}

/// The blocks in a rank's file are loaded through the main file, and a rank need not have a block
/// of each tensor.
RUNHOOK_INLINE void RestorePlan::skip_other_shards() {
  const auto skip_tensor = [&](std::string_view name, std::string_view /*text*/) {
    if (const auto tensor = source_->find_tensor(name)) mark_as_used(*tensor, Usage::skipped);
    unused_shard_names_.erase(std::string(name));
  };
  const Metadata& metadata = source_->get_reader().metadata();
  for_each_with_prefix(metadata, shards_key_prefix,
                       [&](std::string_view name, std::string_view /*layout*/) {
                         unused_shard_names_.emplace(name);
                       });
  if (scope_.per_rank == true) {
    for_each_with_prefix(metadata, chunks_key_prefix, skip_tensor);
  } else if (scope_.shard_layouts != nullptr) {
    for_each_with_prefix(*scope_.shard_layouts, "", skip_tensor);
  }
}

RUNHOOK_INLINE void RestorePlan::discard_item(TrackedItem item) {
  if (!is_selected(item)) return;
  const auto skip_tensor = [&](std::string_view /*name*/, const SourceTensor& tensor) {
    mark_as_used(tensor, Usage::skipped);
  };
  if (!item.variable) source_->for_each_under(item.name, skip_tensor);
  if (const auto tensor = source_->find_tensor(item.name)) skip_tensor({}, *tensor);
  discarded_items_.push_back(std::move(item));
}

RUNHOOK_INLINE void RestorePlan::match_group(const TrackedItem& item, Actions& actions) {
  bool is_stored = false;
  source_->for_each_under(item.name, [&](std::string_view /*name*/, const SourceTensor& tensor) {
    is_stored = true;
    mark_as_used(tensor, Usage::verified_first);
  });
  if (is_stored) {
    other_matched_names_.push_back(item.name);
  } else if (scope_.kind == RestoreKind::warm_start) {
    return;
  } else if (item.options.optional) {
    return missing_items_.push_back(item);
  }
  actions.later_actions.emplace_back([this, item] {
    GroupLoader loader(*this, item);
    item.group->load(loader);
  });
}

/// Version 1 stored the matrices of other libraries as one tensor for each element, in memory
/// order.
RUNHOOK_INLINE bool RestorePlan::match_elements_of_version_1(const TrackedItem& item,
                                                             Actions& actions) {
  const std::int64_t count = item.variable->spec().shape.element_count();
  const auto has_element = [&](std::int64_t index) {
    return source_->find_tensor(format_message("{}/{}", item.name, index)).has_value();
  };
  if (!source_->is_version_1() || item.is_column || !item.variable->is_addressable() ||
      (count > 0 ? !has_element(count - 1) : scope_.kind == RestoreKind::warm_start) ||
      has_element(count))
    return false;
  item.variable->read([&](const TensorView& view) {
    for (std::int64_t i = 0; i < count; ++i) {
      const TensorView element(view.data() + i * static_cast<std::int64_t>(size_of(view.dtype())),
                               view.dtype(), {});
      match_variable({format_message("{}/{}", item.name, i), item.options,
                      std::shared_ptr<Variable>(new ViewVariable(cast_to_mutable(element)))},
                     actions);
    }
  });
  return true;
}

/// A file holds tied weights once, so a name that it lacks may share its memory with one that it
/// has.
RUNHOOK_INLINE void RestorePlan::remove_tied_items() {
  if (missing_items_.empty()) return;
  const auto describe_memory = [](const Variable& variable) {
    const void* address = variable.object();
    const TensorSpec spec = variable.spec();
    Shape strides;
    if (variable.is_addressable() && spec.shape.element_count() > 0) {
      variable.read([&](const TensorView& view) {
        address = view.data();
        if (!is_dense(view)) strides = view.strides();
      });
    }
    return address == nullptr ? std::string()
                              : format_message("{} {} {}", address, spec.shape.element_count(),
                                               to_string(strides));
  };
  StringSet loaded_memory;
  for (const Load& load : actions_.loads) {
    if (!load.item.is_column) loaded_memory.insert(describe_memory(*load.item.variable));
  }
  loaded_memory.erase("");
  for (TrackedItem& item : std::exchange(missing_items_, {})) {
    if (item.variable && !item.is_column &&
        loaded_memory.contains(describe_memory(*item.variable))) {
      other_matched_names_.push_back(item.name);
    } else {
      missing_items_.push_back(std::move(item));
    }
  }
}

RUNHOOK_INLINE void RestorePlan::reject_unmatched_names() {
  for (const TrackedItem& item : missing_items_) {
    if (scope_.kind != RestoreKind::warm_start && !item.options.optional &&
        !is_hook_state(item.name))
      incompatibilities_.push_back(format_message(
          "{} is tracked, but is not in the file (if it is new, set {{.optional = true}})",
          quote_json(item.name)));
  }
  if (scope_.kind == RestoreKind::resume) {
    for (const std::string& name : list_unused_names())
      incompatibilities_.push_back(
          format_message("{} is in the file, but is not tracked", quote_json(name)));
    return;
  }
  // The stored numbers of a quantized model are not its weights.
  for (const Load& load : actions_.loads) {
    if (!load.tensor.entry->dtype.starts_with("F8")) continue;
    for (const char* suffix : {"_scale", "_scale_inv"}) {
      const TensorEntry& entry = *load.tensor.entry;
      for (const std::string& name : {load.item.name + suffix, entry.name + suffix}) {
        const std::optional<SourceTensor> scale = source_->find_tensor(name);
        if (!scale || usages_[scale->index] != Usage::unused) continue;
        reject_item(load.item,
                    format_message("it is quantized, so also track {} and multiply by that",
                                   quote_json(name)));
        break;
      }
    }
  }
}

// Checking.

RUNHOOK_INLINE bool RestorePlan::may_resize(const TrackedItem& item,
                                            const Shape& stored_size) const {
  if (item.is_column) return false;
  if (item.variable && item.variable->is_text()) return true;
  if (item.options.resizable || !item.initial_size ||
      is_empty_at(item, item.initial_size->at_start) || is_empty_at(item, get_size(item)))
    return true;
  const Shape stored_initial_size =
      parse_size(source_->find_metadata(initial_size_key_prefix, item.name)).value_or(stored_size);
  return stored_initial_size == item.initial_size->at_start ||
         stored_initial_size == item.initial_size->when_tracked;
}

RUNHOOK_INLINE void RestorePlan::check_compatibility(const TrackedItem& item,
                                                     const SourceTensor& tensor) {
  const Variable& variable = *item.variable;
  const TensorSpec spec = variable.spec();
  const std::optional<DType> dtype = parse_dtype(tensor.entry->dtype);
  const Shape shape = tensor.get_shape();
  const bool may_convert = dtype && !variable.is_text() && scope_.conversion != Conversion::none;
  const bool is_dtype_compatible =
      dtype == spec.dtype || (may_convert && (scope_.conversion == Conversion::any ||
                                              is_exact_widening(*dtype, spec.dtype)));
  const bool can_take_shape = shape == spec.shape || variable.can_take(shape);
  if (!is_dtype_compatible || !can_take_shape ||
      (shape != spec.shape && !may_resize(item, shape))) {
    const char* advice =
        !is_dtype_compatible
            ? (may_convert ? " ({.convert = true} allows a conversion that loses precision)" : "")
        : can_take_shape ? " (if training resizes it, set {.resizable = true})"
                         : "";
    incompatibilities_.push_back(format_message("{} is {} in the program and {} {} in the file{}",
                                                quote_json(item.name), to_string(spec),
                                                tensor.entry->dtype, to_string(shape), advice));
  } else if (variable.is_text()) {
    std::string text;
    StringVariable text_variable(text);
    load_variable(tensor, text_variable);
    if (const std::string objection = variable.objection_to(text); !objection.empty())
      reject_item(item, objection);
  }
}

RUNHOOK_INLINE void RestorePlan::reject_item(const TrackedItem& item, std::string_view reason) {
  incompatibilities_.push_back(
      format_message("{} cannot be restored: {}", quote_json(item.name), reason));
}

RUNHOOK_INLINE void RestorePlan::mark_as_used(const SourceTensor& tensor, Usage usage) {
  usages_[tensor.index] = std::max(usages_[tensor.index], usage);
}

// Loading.

RUNHOOK_INLINE void RestorePlan::verify_tensors(bool includes_all) {
  TensorLoader loader(scope_.thread_count);
  for (const SourceTensor& tensor : source_->get_tensors()) {
    const Usage usage = usages_[tensor.index];
    if (usage != Usage::skipped && (includes_all || usage != Usage::verified_while_loading))
      loader.verify_tensor(tensor);
  }
  loader.finish_loading();
  for (const auto& [load, is_verified_first] : shard_checks_) {
    if (includes_all || is_verified_first) load->verify_blocks();
  }
}

RUNHOOK_INLINE void RestorePlan::load_variable(const SourceTensor& tensor,
                                               Variable& variable) const {
  TensorLoader loader(scope_.thread_count);
  loader.load_tensor(tensor, variable);
  loader.finish_loading();
}

RUNHOOK_INLINE void RestorePlan::run_actions(const Actions& actions) const {
  for (const auto& action : actions.earlier_actions) action();
  for (const auto& load : actions.shard_loads) load();
  // In file order, but hooks' state after the user's variables, whose checksums may still fail.
  constexpr std::uint64_t index_mask = 0x7FFF'FFFF;
  std::vector<std::uint64_t> order;
  order.reserve(actions.loads.size());
  for (const Load& load : actions.loads)
    order.push_back(std::uint64_t{is_hook_state(load.item.name)} << 63 | load.tensor.index << 31 |
                    order.size());
  if (!std::is_sorted(order.begin(), order.end())) {
    std::make_heap(order.begin(), order.end());
    std::sort_heap(order.begin(), order.end());
  }
  TensorLoader loader(scope_.thread_count);
  for (const std::uint64_t key : order) {
    const Load& load = actions.loads[key & index_mask];
    if (key >> 63 != 0) loader.finish_loading();
    loader.load_tensor(load.tensor, *load.item.variable);
  }
  loader.finish_loading();
  for (const auto& action : actions.later_actions) action();
}

RUNHOOK_INLINE void RestorePlan::load_items() {
  run_actions(actions_);
  run_actions(outer_groups_);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
