#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/checkpoint/item_tree.hpp"
#include "runhook/checkpoint/shard_load.hpp"
#include "runhook/checkpoint/tensor_source.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

enum class Conversion { none, exact, any };

enum class RestoreKind {
  resume,      ///< The file must be exactly the tracked state.
  restore,     ///< The file may hold more.
  warm_start,  ///< Either side may hold more.
};

struct RestoreScope {
  RestoreKind kind = RestoreKind::resume;
  Conversion conversion = Conversion::none;
  /// Only the items whose names begin with this.
  std::string_view prefix{};
  /// If set, only the items with this value of the option.
  std::optional<bool> per_rank{};
  int thread_count = 1;
  /// Its keys are the names of which any rank tracks a shard.
  const Metadata* shard_layouts = nullptr;
  /// Per-rank items with one of these policies are not loaded.
  std::span<const OnRankCountChange> discarding_policies{};
};

/// Matches the tensors of a file with tracked items, collects every incompatibility, and then loads
/// them. Until then it changes no tracked state. Hooks are added and removed between runs, so their
/// state may be absent on either side.
class RestorePlan {
 public:
  /// Borrows `source`. The containers among `items` are unexpanded.
  RestorePlan(TensorSource& source, TrackedItems items, const RestoreScope& scope);

  /// The items that the file lacks, which in a warm start is no error.
  const TrackedItems& get_missing_items() const { return missing_items_; }
  const TrackedItems& get_discarded_items() const { return discarded_items_; }
  /// The file's names that match no item.
  std::vector<std::string> list_unused_names() const;
  /// The items for which the file has a tensor.
  std::vector<std::string> list_matched_names() const;
  /// What groups have said while loading.
  const std::vector<std::string>& get_warnings() const { return warnings_; }

  /// Throws a `CheckpointError` that lists the incompatibilities and ends in `advice`.
  void throw_if_incompatible(std::string_view advice = {}) const;

  /// Changes nothing if the file is damaged.
  void verify_then_load();
  /// Reads most of the data only once. Damage can leave garbage in the user's plain variables,
  /// which an older checkpoint overwrites, but never in state that it might lack.
  void verify_while_loading();

 private:
  class ContainerMatcher;
  class GroupLoader;

  enum class Usage : char { unused, skipped, verified_while_loading, verified_first };

  struct Load {
    TrackedItem item;
    SourceTensor tensor;
  };

  struct Actions {
    /// Constructors run first, since they may change state that is then loaded.
    std::vector<std::function<void()>> earlier_actions;
    std::vector<std::function<void()>> shard_loads;
    std::vector<Load> loads;
    /// In order: the groups in containers, and the commits of those.
    std::vector<std::function<void()>> later_actions;
  };

  bool is_selected(const TrackedItem& item) const;
  void match_items(TrackedItems items, Actions& actions);
  void match_container(TrackedItem item, Actions& actions);  // In container_matcher.hpp.
  void match_variable(TrackedItem item, Actions& actions);
  void match_shards(const TrackedItem& item, ShardedTensor tensor, Actions& actions);
  void skip_other_shards();
  void discard_item(TrackedItem item);
  void match_group(const TrackedItem& item, Actions& actions);
  bool match_elements_of_version_1(const TrackedItem& item, Actions& actions);
  void remove_tied_items();
  void reject_unmatched_names();

  /// Whether the program allows `item` to take the size that it has in the file.
  bool may_resize(const TrackedItem& item, const Shape& stored_size) const;
  void check_compatibility(const TrackedItem& item, const SourceTensor& tensor);
  void reject_item(const TrackedItem& item, std::string_view reason);
  void mark_as_used(const SourceTensor& tensor, Usage usage);

  void load_variable(const SourceTensor& tensor, Variable& variable) const;
  void run_actions(const Actions& actions) const;
  void verify_tensors(bool includes_all);
  void load_items();

  TensorSource* source_;
  RestoreScope scope_;
  Actions actions_;
  Actions outer_groups_;
  std::vector<Usage> usages_;                     // One for each of the source's tensors.
  std::vector<std::string> other_matched_names_;  // Besides those of the loads.
  StringSet unused_shard_names_;
  /// Each with whether it must precede the loading.
  std::vector<std::pair<std::shared_ptr<ShardLoad>, bool>> shard_checks_;
  TrackedItems missing_items_;
  TrackedItems discarded_items_;
  std::vector<std::string> incompatibilities_;
  std::vector<std::string> warnings_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/restore_plan-inl.hpp"
#endif
