#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/checkpoint_writer.hpp"
#include "runhook/checkpoint/format/header.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/transfer_batch.hpp"
#include "runhook/core/crc32c.hpp"
#include "runhook/core/format.hpp"
#include "runhook/io/buffered_file_writer.hpp"
#include "runhook/tensor/finite.hpp"
#include "runhook/tensor/kernels/chunks.hpp"
#include "runhook/tensor/kernels/convert.hpp"
#include "runhook/tensor/kernels/copy.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Reorders, scans, checksums and writes each chunk of a snapshot while it is in the cache.
class SnapshotStreamer {
 public:
  /// Without a file, it only sets the checksums.
  SnapshotStreamer(Snapshot& snapshot, NonFinitePolicy policy, int thread_count, StorageFile* file,
                   std::uint64_t data_offset, bool is_sequential)
      : snapshot_(&snapshot),
        policy_(policy),
        batch_(CopyDirection::to_host, is_sequential ? 1 : thread_count, !snapshot.is_copy()),
        file_(file),
        data_offset_(data_offset),
        is_sequential_(is_sequential) {}

  void stream_tensors() {
    std::optional<BufferedFileWriter> output;
    if (file_ != nullptr) output.emplace(*file_, data_offset_);
    snapshot_->for_each_tensor(
        [&](TensorEntry& entry, const Variable& variable, const TrackedItem& item) {
          const Tensor tensor{
              &entry, policy_ == NonFinitePolicy::reject && !item.options.allow_non_finite,
              entry.shape.empty() || item.holds_scalars,
              item.options.shard
                  ? &chunks_.insert_or_assign(entry.name, ChunkChecksums(entry.end - entry.begin))
                         .first->second
                  : nullptr};
          entry.crc32c = 0;
          if (add_to_batch(tensor, variable, item)) {
            if (output) output->skip_bytes(entry.end - entry.begin);
            if (item.group) run_batch();  // It may reuse or free the memory.
            return;
          }
          if (is_sequential_) run_batch();
          std::uint64_t position = 0;
          variable.read_chunks([&](const TensorView& view) {
            if (position + view.size_bytes() > entry.end - entry.begin ||
                entry.dtype != to_string(view.dtype()))
              Snapshot::throw_changed(entry.name);
            entry.crc32c = stream_view(tensor, view, position, entry.crc32c, scratch_, output);
            position += view.size_bytes();
          });
          if (position != entry.end - entry.begin) Snapshot::throw_changed(entry.name);
        });
    if (output) output->flush_buffer();
    run_batch();
    for (const auto& [name, chunks] : chunks_) snapshot_->set_chunk_checksums(name, chunks);
  }

 private:
  struct Tensor {
    TensorEntry* entry;
    bool must_be_finite;
    /// A single number may be infinite, as a best score is before the first evaluation.
    bool allows_infinity;
    ChunkChecksums* chunks;
  };

  bool add_to_batch(const Tensor& tensor, const Variable& variable, const TrackedItem& item) {
    if (const DeviceMemory memory = variable.get_device_memory(); memory.device != nullptr) {
      batch_.add_device_tensor(batched_tensors_.size(), memory, variable.spec());
    } else if (batch_.is_worth_sharing(tensor.entry->end - tensor.entry->begin) &&
               variable.is_addressable() && !item.group && !item.is_column) {
      variable.read([&](const TensorView& view) {
        batch_.add_host_tensor(batched_tensors_.size(), cast_to_mutable(view));
      });
    } else {
      return false;
    }
    batched_tensors_.push_back(tensor);
    return true;
  }

  void run_batch() {
    batch_.run_pieces(
        [&](TransferBatch::Piece& piece, const MutableTensorView& view, TransferBuffers& buffers) {
          const Tensor& tensor = batched_tensors_[piece.tensor_index];
          const std::uint64_t position = piece.first_element * size_of(view.dtype());
          std::optional<BufferedFileWriter> output;
          if (file_ != nullptr)
            output.emplace(*file_, data_offset_ + tensor.entry->begin + position);
          piece.crc = stream_view(tensor, view, position, 0, buffers.scratch, output);
          piece.stored_size = view.size_bytes();
          if (output) output->finish_range();
        },
        [&](std::size_t index, std::uint32_t crc) { batched_tensors_[index].entry->crc32c = crc; });
  }

  /// `view` begins `position` bytes into the tensor. Returns `crc`, extended by it.
  static std::uint32_t stream_view(const Tensor& tensor, const TensorView& view,
                                   std::uint64_t position, std::uint32_t crc,
                                   ScratchBuffer& scratch,
                                   std::optional<BufferedFileWriter>& output) {
    for_each_chunk(view, choose_chunk_size(view), [&](const TensorView& chunk) {
      std::string_view bytes(chunk.data(), chunk.size_bytes());
      if (!chunk.is_packed()) {
        const std::span<char> packed = scratch.reserve_bytes(bytes.size());
        copy_tensor(chunk, {packed.data(), chunk.dtype(), chunk.shape()});
        bytes = std::string_view(packed);
      }
      if (tensor.must_be_finite && !are_elements_finite(chunk.dtype(), bytes))
        throw_unless_allowed(tensor, chunk.dtype(), bytes, position);
      crc = compute_crc32c(bytes, crc);
      if (tensor.chunks != nullptr) tensor.chunks->add_bytes(position, bytes);
      position += bytes.size();
      if (output) output->append_bytes(bytes);
    });
    return crc;
  }

  static void throw_unless_allowed(const Tensor& tensor, DType dtype, std::string_view bytes,
                                   std::uint64_t position) {
    for (std::size_t offset = 0; offset < bytes.size(); offset += size_of(dtype)) {
      double value = 0;
      convert_to_doubles(dtype, &bytes[offset], 1, &value);
      if (is_finite(value) || (tensor.allows_infinity && !is_nan(value))) continue;
      const Shape index =
          TensorView(nullptr, dtype, Shape(tensor.entry->shape))
              .index_of(static_cast<std::int64_t>((position + offset) / size_of(dtype)));
      throw NonFiniteError(
          format_message("{} is {}{}, so it was not saved. If that is intended, track it with "
                         "{{.allow_non_finite = true}}",
                         quote_json(tensor.entry->name), format_number(value),
                         index.rank() > 0 ? " at " + to_string(index) : ""));
    }
  }

  Snapshot* snapshot_;
  NonFinitePolicy policy_;
  TransferBatch batch_;
  std::vector<Tensor> batched_tensors_;
  StringMap<ChunkChecksums> chunks_;
  ScratchBuffer scratch_;
  StorageFile* file_;
  std::uint64_t data_offset_;
  bool is_sequential_;
};

RUNHOOK_INLINE void compute_checksums(Snapshot& snapshot, NonFinitePolicy policy,
                                      int thread_count) {
  SnapshotStreamer(snapshot, policy, thread_count, nullptr, 0, false).stream_tensors();
}

RUNHOOK_INLINE void write_checkpoint(Snapshot& snapshot, Metadata metadata, NonFinitePolicy policy,
                                     AtomicFileWriter& writer, int thread_count) {
  StorageFile& file = writer.get_file();
  snapshot.write_sizes(metadata);
  snapshot.write_chunk_checksums(metadata);
  set_text(metadata, "format", "pt");  // Transformers refuses metadata without it.
  std::string header = encode_header(snapshot.get_entries(), metadata);
  const auto write_header = [&] {
    if (snapshot.has_shards()) {
      snapshot.write_chunk_checksums(metadata);
      header = encode_header(snapshot.get_entries(), metadata);
    }
    write_checksums(header, snapshot.get_entries());
    file.write_bytes(0, header);
  };
  // The checksums precede the data, so they cost an extra pass unless the header can come last.
  if (writer.can_seek()) {
    file.get_handle().reserve(header.size() + snapshot.get_data_size());
  } else {
    compute_checksums(snapshot, policy, thread_count);
    write_header();
  }
  SnapshotStreamer(snapshot, policy, thread_count, &file, header.size(), !writer.can_seek())
      .stream_tensors();
  if (writer.can_seek()) write_header();
  writer.finish_writing();
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
