#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "runhook/checkpoint/block_reader.hpp"
#include "runhook/checkpoint/shard_load.hpp"
#include "runhook/checkpoint/tensor_loader.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE ShardLoad::ShardLoad(TensorSource& source, ShardedTensor tensor,
                                    const ShardBlock& block, int thread_count)
    : source_(&source), tensor_(std::move(tensor)), block_(block), thread_count_(thread_count) {
  if (const std::string error = tensor_.layout.find_tiling_error(block); !error.empty())
    throw DamagedCheckpointError(format_message("{} is damaged: in {}, {}",
                                                format_path(source.get_path()),
                                                quote_json(tensor_.name), error));
  std::erase_if(tensor_.layout.blocks, [&](const ShardBlock& stored) {
    return stored.intersect_with(block).shape.element_count() == 0;
  });
  tensor_.layout.blocks.shrink_to_fit();
}

RUNHOOK_INLINE void ShardLoad::load_variable(Variable& variable) const {
  const std::vector<ShardBlock>& blocks = tensor_.layout.blocks;
  if (blocks.size() != 1 || blocks[0].shape != block_.shape)
    return variable.write(block_.shape,
                          [&](const MutableTensorView& target) { read_blocks(target); });
  // An unchanged block can use threads and pinned memory.
  TensorLoader loader(thread_count_);
  loader.load_tensor(source_->open_block(tensor_, blocks[0]), variable);
  loader.finish_loading();
}

RUNHOOK_INLINE void ShardLoad::read_blocks(const MutableTensorView& target) const {
  for (const ShardBlock& stored : tensor_.layout.blocks) {
    const ShardBlock part = stored.intersect_with(block_);
    MutableTensorView view = target;
    for (std::size_t d = 0; d < view.rank(); ++d)
      view = view.slice(d, part.offsets[d] - block_.offsets[d], part.shape[d]);
    const SourceTensor tensor = source_->open_block(tensor_, stored);
    BlockReader(*tensor.reader, *tensor.entry, stored).read_part(part, view);
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
