#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/state/container.hpp"
#include "runhook/state/group.hpp"
#include "runhook/state/variable.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Where a variable lies within a larger tensor. Both have one number for each of its dimensions.
struct ShardSpec {
  std::vector<std::int64_t> global_shape{};  ///< The shape of the whole tensor.
  std::vector<std::int64_t> offsets{};       ///< The index of the block's first element in it.
};

/// What a per-rank variable holds after a resume on another number of ranks.
enum class OnRankCountChange {
  fail,          ///< The resume is a `CheckpointError`.
  reinitialize,  ///< What the program has given it.
  keep_by_rank,  ///< What the same rank has saved, or on a new rank, what the program has given it.
};

/// The options of `Variables::track`. For a struct or a nested `Variables`, they apply to each
/// member.
struct TrackOptions {
  /// Take the shape from the checkpoint instead of requiring it to match, and allow a vector to
  /// become empty.
  bool resizable = false;
  /// Without it, a session throws `NonFiniteError` instead of saving a NaN, or an infinity in
  /// anything but a single number.
  bool allow_non_finite = false;
  /// Under a coordinator, each rank saves its own value. Otherwise the ranks' values must be equal.
  bool per_rank = false;
  /// If the checkpoint lacks it, keep its value, and log that. A rollback to such a checkpoint is
  /// refused if it is a container that did not start empty.
  bool optional = false;
  /// It is this rank's block of a larger tensor, which any other partition can restore. The blocks
  /// must cover that tensor exactly once, and have their shapes when the session starts. A gap, an
  /// overlap, or a shard that is a container, a group or text is a `ConfigError`.
  std::optional<ShardSpec> shard{};
  /// Applies to a `per_rank` variable.
  OnRankCountChange on_rank_count_change = OnRankCountChange::fail;
};

namespace detail {

struct Group {
  std::function<void(GroupWriter&)> save;
  std::function<void(GroupReader&)> load;
};

/// A variable, a group or a container, under its full name.
struct TrackedItem {
  std::string name{};
  TrackOptions options{};
  std::shared_ptr<Variable> variable{};
  std::shared_ptr<const Group> group{};
  std::shared_ptr<Container> container{};
  /// Null if it has no size, or did not exist before training.
  std::shared_ptr<InitialSize> initial_size{};
  int depth = 0;  ///< The number of containers around it.
  /// Whether it is within a container that can change its size.
  bool is_dynamic = false;
  /// A variable that is a column, or a sequence that is stored as such.
  bool is_column = false;
  /// A column of single numbers.
  bool holds_scalars = false;
};

/// Whether it is per rank, and not a shard.
inline bool is_rank_state(const TrackedItem& item) {
  return item.options.per_rank && !item.options.shard;
}

TrackOptions merge_options(const TrackOptions& a, const TrackOptions& b);

/// The shape of a variable, or the size of a container.
Shape get_size(const TrackedItem& item);
bool is_empty_at(const TrackedItem& item, const Shape& size);

using TrackedItems = std::vector<TrackedItem>;

using NamedVariableVisitor = FunctionRef<void(const std::string& name, const Variable& variable)>;

/// Visits the item's variable, or each that its group writes, under its full name. A container has
/// none of its own.
void for_each_variable(const TrackedItem& item, NamedVariableVisitor visit);

struct PartitionedItems {
  TrackedItems replicated;
  TrackedItems per_rank;
};

/// A single process has only replicated items.
PartitionedItems partition_items(TrackedItems items, bool is_distributed);

/// Hooks' state is stored under this prefix, which users cannot track.
inline constexpr std::string_view hook_state_prefix = "__runhook__";

/// Whether `name` begins with "<prefix>/".
bool is_under_prefix(std::string_view name, std::string_view prefix);
inline bool is_hook_state(std::string_view name) {
  return is_under_prefix(name, hook_state_prefix);
}

/// Throws `ConfigError` unless a safetensors file can hold a tensor of this name.
void validate_tensor_name(std::string_view name);

}  // namespace detail

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/state/tracked_item-inl.hpp"
#endif
