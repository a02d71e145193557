#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/restore_plan.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Decides the size that one container will have, and matches its contents at that size.
class RestorePlan::ContainerMatcher final : private ContentLoader {
 public:
  ContainerMatcher(RestorePlan& plan, TrackedItem item)
      : plan_(&plan),
        item_(std::move(item)),
        sequence_(item_.container->get_sequence()),
        size_(get_size(item_)) {}

  void match_contents(Actions& actions) {
    const std::string_view prefix = plan_->scope_.prefix;
    const std::string own_prefix = item_.name + '/';
    if (!own_prefix.starts_with(prefix) && !prefix.starts_with(own_prefix)) return;
    const bool is_selected = plan_->is_selected(item_);
    if (is_selected && !choose_size()) return;

    const bool selects_element =
        prefix.size() > own_prefix.size() && parse_integer(prefix.substr(own_prefix.size(), 1));
    TrackedItems contents =
        sequence_ != nullptr && !selects_element ? list_stored_columns(size_[0]) : TrackedItems();
    Container::Commit commit;
    if (!contents.empty()) {
      const auto count = static_cast<std::size_t>(size_[0]);
      commit = [sequence = sequence_, count] { sequence->resize_sequence(count); };
      if (count > sequence_->get_count()) actions.earlier_actions.push_back(commit);
    } else {
      contents = ItemTree::list_contents(item_, [&](Variables& variables) {
        if (!is_selected) return item_.container->track_contents(variables);
        commit = item_.container->stage_contents(size_, variables, *this);
      });
    }
    plan_->match_items(std::move(contents), actions);
    if (commit)
      actions.later_actions.emplace_back(
          [container = item_.container, action = std::move(commit)] { action(); });
  }

 private:
  /// Returns false if the contents are not to be matched.
  bool choose_size() {
    const Container& container = *item_.container;
    const RestoreKind kind = plan_->scope_.kind;
    const std::optional<Shape> stored_size = find_stored_size();
    is_stored_ = stored_size.has_value();
    if (!stored_size) {
      // A sequence's elements are then listed one by one.
      if (sequence_ != nullptr && size_[0] > 0 && !item_.options.optional &&
          !is_hook_state(item_.name))
        return true;
      plan_->missing_items_.push_back(item_);
      // A rollback to a checkpoint that is older than the container empties it again.
      if (kind != RestoreKind::resume || !item_.initial_size ||
          !container.is_empty_at(item_.initial_size->at_start) || size_.rank() > 1)
        return false;
      size_ = item_.initial_size->at_start;
      return true;
    }
    if (sequence_ == nullptr) plan_->other_matched_names_.push_back(item_.name);
    if (*stored_size == size_) return true;
    // Each element takes at least a byte, so a header alone cannot cause a large allocation.
    const bool is_possible = stored_size->rank() == size_.rank() &&
                             container.can_resize(size_, *stored_size) &&
                             (size_.rank() > 1 || static_cast<std::uint64_t>((*stored_size)[0]) <=
                                                      plan_->source_->get_byte_count());
    // A warm start removes nothing.
    if (keeps_other_elements() && sequence_ != nullptr && (*stored_size)[0] < size_[0]) return true;
    if (keeps_other_elements() && container.is_empty_at(*stored_size)) return false;
    if (is_possible && (plan_->may_resize(item_, *stored_size) ||
                        (keeps_other_elements() && container.has_keys()))) {
      size_ = *stored_size;
      return true;
    }
    // The file may hold more layers than the program, but a column is one tensor.
    const bool has_columns =
        plan_->source_->find_metadata(size_key_prefix, item_.name).ends_with(columns_suffix);
    if (sequence_ != nullptr && size_[0] > 0 &&
        (keeps_other_elements() || (kind == RestoreKind::restore && !has_columns)))
      return true;
    plan_->incompatibilities_.push_back(
        format_message("{} has size {} in the program and {} in the file{}", quote_json(item_.name),
                       to_string(size_), to_string(*stored_size),
                       is_possible ? " (if training resizes it, set {.resizable = true})" : ""));
    mark_contents_as_used();
    return false;
  }

  std::optional<Shape> find_stored_size() {
    TensorSource& source = *plan_->source_;
    if (std::string_view text = source.find_metadata(size_key_prefix, item_.name); !text.empty())
      return parse_size(take_field(text, ' '));
    if (sequence_ == nullptr) return std::nullopt;
    // Other tools and format version 1 record no size.
    for (const TrackedItem& column : ItemTree::list_columns(item_, 0, true)) {
      const std::optional<SourceTensor> tensor = source.find_tensor(column.name);
      if (tensor && tensor->get_shape().rank() > 0) return Shape{tensor->get_shape()[0]};
    }
    std::int64_t last_index = -1;
    source.for_each_under(item_.name, [&](std::string_view name, const SourceTensor& /*tensor*/) {
      last_index = std::max(last_index, std::min(parse_integer(take_field(name, '/')).value_or(-1),
                                                 std::int64_t{1} << 62));
    });
    const bool may_be_empty = source.is_version_1() &&
                              plan_->scope_.kind != RestoreKind::warm_start &&
                              !item_.options.optional && !is_hook_state(item_.name);
    if (last_index < 0 && !may_be_empty) return std::nullopt;
    return Shape{last_index + 1};
  }

  /// Empty unless the file has columns of `count` rows.
  TrackedItems list_stored_columns(std::int64_t count) {
    TrackedItems columns =
        ItemTree::list_columns(item_, static_cast<std::size_t>(count), count > 0);
    for (const TrackedItem& column : columns) {
      const std::optional<SourceTensor> tensor = plan_->source_->find_tensor(column.name);
      if (tensor && tensor->get_shape().rank() > 0 && tensor->get_shape()[0] == count)
        return columns;
    }
    // Without an element there may be no prototype to name the empty columns.
    if (count == 0) mark_contents_as_used();
    return {};
  }

  void mark_contents_as_used() {
    const auto mark = [&](std::string_view /*name*/, const SourceTensor& tensor) {
      plan_->mark_as_used(tensor, Usage::verified_first);
    };
    plan_->source_->for_each_under(item_.name, mark);
    if (const auto tensor = plan_->source_->find_tensor(item_.name)) mark({}, *tensor);
  }

  bool load_now(FunctionRef<void(Variables&)> track) override {
    // The staged state has no size of its own to compare, and none of it may be absent.
    TrackedItem parent = item_;
    parent.initial_size.reset();
    parent.options.optional = false;
    const std::size_t incompatibility_count = plan_->incompatibilities_.size();
    const std::size_t missing_count = plan_->missing_items_.size();
    Actions actions;
    plan_->match_items(ItemTree::list_contents(parent, track), actions);
    for (; plan_->missing_items_.size() > missing_count; plan_->missing_items_.pop_back())
      reject_file(
          format_message("the file lacks {}", quote_json(plan_->missing_items_.back().name)));
    if (plan_->incompatibilities_.size() > incompatibility_count) return false;
    plan_->run_actions(actions);
    return true;
  }

  bool has_stored_contents() const override { return is_stored_; }
  bool keeps_other_elements() const override {
    return plan_->scope_.kind == RestoreKind::warm_start;
  }

  void reject_file(std::string_view reason) override {
    plan_->reject_item(item_, reason);
    mark_contents_as_used();
  }

  RestorePlan* plan_;
  TrackedItem item_;
  const Sequence* sequence_;
  Shape size_;
  bool is_stored_ = false;
};

inline void RestorePlan::match_container(TrackedItem item, Actions& actions) {
  ContainerMatcher(*this, std::move(item)).match_contents(actions);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
