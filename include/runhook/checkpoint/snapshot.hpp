#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/chunk_checksums.hpp"
#include "runhook/checkpoint/tensor_entry.hpp"
#include "runhook/state/tracked_item.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The tensors of one checkpoint file, in file order. It borrows the live values, so it needs no
/// memory for them, and they must not change while it exists.
class Snapshot {
 public:
  using TensorVisitor =
      FunctionRef<void(TensorEntry& entry, const Variable& variable, const TrackedItem& item)>;

  /// `items` are flattened. A copy no longer has the containers, and is given their `sizes`.
  explicit Snapshot(TrackedItems items, std::optional<Metadata> sizes = {});

  bool is_copy() const { return sizes_.has_value(); }

  /// Their checksums are 0 until `compute_checksums` or `write_checkpoint` sets them.
  const std::vector<TensorEntry>& get_entries() const { return entries_; }
  std::uint64_t get_data_size() const { return entries_.empty() ? 0 : entries_.back().end; }

  /// The sizes of the containers, and the initial sizes of whatever has changed its size.
  void write_sizes(Metadata& metadata) const;

  bool has_shards() const { return !chunk_checksums_.empty(); }
  void set_chunk_checksums(std::string_view name, const ChunkChecksums& checksums);
  /// They have their final length before they are set.
  void write_chunk_checksums(Metadata& metadata) const;

  /// Throws `ConfigError` if a fresh process could not restore it, or if data seems to have been
  /// moved away.
  void throw_unless_restorable() const;

  /// Throws `ConfigError` if the names have changed since construction.
  void for_each_tensor(TensorVisitor visit);
  [[noreturn]] static void throw_changed(std::string_view name);

 private:
  TrackedItems items_;
  std::optional<Metadata> sizes_;
  Metadata chunk_checksums_;
  std::vector<std::size_t> file_order_;  // Indices into `items_`.
  std::vector<TensorEntry> entries_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/snapshot-inl.hpp"
#endif
