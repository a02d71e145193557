#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/tensor_entry.hpp"
#include "runhook/distributed/process_group.hpp"
#include "runhook/state/tracked_item.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline Shape make_zeros(std::size_t rank) {
  Shape zeros;
  while (zeros.rank() < rank) zeros.push_back(0);
  return zeros;
}

/// A box within a tensor, and the rank that holds it.
struct ShardBlock {
  std::int64_t rank = 0;
  Shape offsets{};
  Shape shape{};

  /// The part that is also in `other`, which may have no elements.
  ShardBlock intersect_with(const ShardBlock& other) const;
};

/// How one tensor is split among the ranks.
struct ShardLayout {
  std::string dtype{};
  Shape global_shape{};
  std::vector<ShardBlock> blocks{};

  /// Returns nothing unless `text` is what docs/format.md describes, with every block in bounds.
  static std::optional<ShardLayout> parse_layout(std::string_view text);

  /// Why the blocks do not cover `region` exactly once, or an empty string.
  std::string find_tiling_error(const ShardBlock& region) const;
};

/// The block of an item that has `TrackOptions::shard`. Throws `ConfigError` unless it is in
/// bounds.
ShardBlock get_own_block(const TrackedItem& item);

/// The layouts of all the ranks' shards.
class ShardIndex {
 public:
  /// A collective, which transfers the layouts only if one has changed. Throws `ConfigError` for a
  /// gap or an overlap. Returns whether the ranks write files of their own.
  bool update_layouts(const TrackedItems& items, ProcessGroup& ranks);

  /// By the tensors' names.
  const Metadata& get_layouts() const { return layouts_; }

 private:
  void add_blocks(std::string_view description, int rank);

  std::string own_description_;
  Metadata layouts_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/shard_layout-inl.hpp"
#endif
