#pragma once

#include "runhook/checkpoint/shard_layout.hpp"
#include "runhook/checkpoint/tensor_source.hpp"
#include "runhook/state/variable.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Fills one variable, which is a block of a tensor, from the stored blocks that overlap it.
class ShardLoad {
 public:
  /// Borrows `source`. Throws `DamagedCheckpointError` unless the stored blocks cover `block` once.
  ShardLoad(TensorSource& source, ShardedTensor tensor, const ShardBlock& block, int thread_count);

  void verify_blocks() const {
    read_blocks({nullptr, DType::u8, block_.shape, make_zeros(block_.shape.rank())});
  }
  void load_variable(Variable& variable) const;
  /// `target` has the block's shape. Without data, it only verifies.
  void read_blocks(const MutableTensorView& target) const;

 private:
  TensorSource* source_;
  ShardedTensor tensor_;  // With only the blocks that overlap.
  ShardBlock block_;
  int thread_count_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/shard_load-inl.hpp"
#endif
