#pragma once

#include <cstdint>
#include <optional>

#include "runhook/checkpoint/checkpoint_reader.hpp"
#include "runhook/checkpoint/chunk_checksums.hpp"
#include "runhook/checkpoint/shard_layout.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Reads a box within one stored tensor. Of a shard it reads and verifies only the chunks that the
/// box touches. Any other tensor it first verifies whole.
class BlockReader {
 public:
  /// `entry` holds the block `stored`. A type that is not supported counts as bytes.
  BlockReader(CheckpointReader& reader, const TensorEntry& entry, const ShardBlock& stored);

  /// `part` is within the stored block, and `target` has its shape. Without data, it only verifies.
  void read_part(const ShardBlock& part, const MutableTensorView& target);

 private:
  void read_elements(std::int64_t first_element, const MutableTensorView& target);
  const char* read_range(std::uint64_t begin, std::uint64_t end);

  CheckpointReader* reader_;
  const TensorEntry* entry_;
  Shape offsets_;
  TensorView layout_;  // Of the stored elements. It has no data.
  std::optional<ChunkChecksums> checksums_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/block_reader-inl.hpp"
#endif
