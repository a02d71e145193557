#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/shard_layout.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline bool is_within_tensor(const ShardBlock& block, const Shape& global_shape) {
  if (block.offsets.rank() != global_shape.rank() || block.shape.rank() != global_shape.rank())
    return false;
  std::int64_t byte_count = 8;
  for (std::size_t d = 0; d < global_shape.rank(); ++d) {
    if (block.offsets[d] < 0 || block.shape[d] < 0 || global_shape[d] < block.shape[d] ||
        block.offsets[d] > global_shape[d] - block.shape[d] ||
        __builtin_mul_overflow(byte_count, std::max<std::int64_t>(global_shape[d], 1), &byte_count))
      return false;
  }
  return global_shape.rank() > 0;
}

RUNHOOK_INLINE ShardBlock ShardBlock::intersect_with(const ShardBlock& other) const {
  ShardBlock common = *this;
  for (std::size_t d = 0; d < shape.rank(); ++d) {
    const std::int64_t end = std::min(offsets[d] + shape[d], other.offsets[d] + other.shape[d]);
    common.offsets[d] = std::max(offsets[d], other.offsets[d]);
    common.shape[d] = std::max<std::int64_t>(end - common.offsets[d], 0);
  }
  return common;
}

RUNHOOK_INLINE std::optional<ShardLayout> ShardLayout::parse_layout(std::string_view text) {
  const auto take_shape = [](std::string_view& fields, char separator) {
    return parse_size(take_field(fields, separator)).value_or(Shape());
  };
  ShardLayout layout{std::string(take_field(text, ' ')), take_shape(text, ' ')};
  while (!text.empty()) {
    const ShardBlock block{parse_integer(take_field(text, ':')).value_or(-1), take_shape(text, ':'),
                           take_shape(text, ' ')};
    if (block.rank < 0 || !is_within_tensor(block, layout.global_shape)) return std::nullopt;
    layout.blocks.push_back(block);
  }
  if (layout.blocks.empty()) return std::nullopt;
  return layout;
}

RUNHOOK_INLINE std::string ShardLayout::find_tiling_error(const ShardBlock& region) const {
  std::vector<ShardBlock> parts;
  std::int64_t covered_count = 0;
  for (const ShardBlock& block : blocks) {
    const ShardBlock part = block.intersect_with(region);
    if (part.shape.element_count() == 0) continue;
    for (const ShardBlock& other : parts) {
      const ShardBlock common = part.intersect_with(other);
      if (common.shape.element_count() > 0)
        return format_message("the blocks of ranks {} and {} overlap at {}", other.rank, part.rank,
                              to_string(common.offsets));
    }
    parts.push_back(part);
    covered_count += part.shape.element_count();
  }
  if (covered_count == region.shape.element_count()) return {};
  return format_message("the blocks leave a gap: they cover {} of the {} elements of {}",
                        covered_count, region.shape.element_count(), to_string(region.shape));
}

RUNHOOK_INLINE ShardBlock get_own_block(const TrackedItem& item) {
  const Shape global_shape(item.options.shard->global_shape);
  const ShardBlock block{0, Shape(item.options.shard->offsets), item.variable->spec().shape};
  if (!is_within_tensor(block, global_shape))
    throw ConfigError(format_message(
        "the shard {} has the shape {} and the offsets {}, which do not fit its global_shape {}",
        quote_json(item.name), to_string(block.shape), to_string(block.offsets),
        to_string(global_shape)));
  return block;
}

RUNHOOK_INLINE bool ShardIndex::update_layouts(const TrackedItems& items, ProcessGroup& ranks) {
  enum Status : std::int64_t { replicated, per_rank, changed };
  Status status = replicated;
  std::string description;
  for (const TrackedItem& item : items) {
    if (item.options.per_rank || item.options.shard) status = per_rank;
    if (!item.options.shard) continue;
    const ShardBlock block = get_own_block(item);
    description += format_message("{} {}{} {}|{}:{}\n", item.name.size(), item.name,
                                  to_string(item.variable->spec().dtype),
                                  format_size(Shape(item.options.shard->global_shape)),
                                  format_size(block.offsets), format_size(block.shape));
  }
  const std::int64_t agreed_status =
      ranks.reduce_maximum(description != own_description_ ? changed : status);
  if (agreed_status == changed) {
    std::vector<std::string> descriptions(static_cast<std::size_t>(ranks.get_rank_count()));
    descriptions[static_cast<std::size_t>(ranks.get_rank())] = description;
    int rank = 0;
    for (std::string& text : descriptions) ranks.broadcast_after_round(text, rank++);
    layouts_.clear();
    rank = 0;
    for (const std::string& text : descriptions) add_blocks(text, rank++);
    for (const auto& [name, text] : layouts_) {
      const ShardLayout layout = *ShardLayout::parse_layout(text);
      const ShardBlock whole{0, make_zeros(layout.global_shape.rank()), layout.global_shape};
      if (const std::string error = layout.find_tiling_error(whole); !error.empty())
        throw ConfigError(
            format_message("the shards of {} are invalid: {}", quote_json(name), error));
    }
    own_description_ = std::move(description);
  }
  return ranks.is_distributed() && agreed_status != replicated;
}

RUNHOOK_INLINE void ShardIndex::add_blocks(std::string_view description, int rank) {
  while (!description.empty()) {
    const auto name_size = static_cast<std::size_t>(*parse_integer(take_field(description, ' ')));
    const std::string name(description.substr(0, name_size));
    description.remove_prefix(name_size);
    const std::string_view spec = take_field(description, '|');
    std::string& layout = layouts_.try_emplace(name, spec).first->second;
    if (const std::string_view first_spec =
            std::string_view(layout).substr(0, layout.find(' ', layout.find(' ') + 1));
        first_spec != spec)
      throw ConfigError(
          format_message("the shards of {} are invalid: the type and global_shape are {} on rank "
                         "{}, and {} on an earlier rank",
                         quote_json(name), spec, rank, first_spec));
    layout += format_message(" {}:{}", rank, take_field(description, '\n'));
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
