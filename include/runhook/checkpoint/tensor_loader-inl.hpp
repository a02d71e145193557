#pragma once

#include <cstddef>
#include <cstdint>

#include "runhook/checkpoint/tensor_loader.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE void TensorLoader::load_tensor(const SourceTensor& tensor, Variable& variable) {
  const TensorEntry& entry = *tensor.entry;
  if (!tensor.row) {
    if (const DeviceMemory memory = variable.get_device_memory();
        memory.device != nullptr && variable.spec().shape == tensor.get_shape()) {
      jobs_.push_back({tensor, false});
      return batch_.add_device_tensor(jobs_.size() - 1, memory, variable.spec());
    }
    if (batch_.is_worth_sharing(entry.end - entry.begin) && variable.is_writable_in_place()) {
      jobs_.push_back({tensor, false});
      return variable.write(tensor.get_shape(), [&](const MutableTensorView& view) {
        batch_.add_host_tensor(jobs_.size() - 1, view);
      });
    }
  }
  tensor.reader->read_chunks(entry, tensor.row,
                             [&](FunctionRef<void(const MutableTensorView&)> fill) {
                               variable.write_chunks(tensor.get_shape(), fill);
                             });
}

RUNHOOK_INLINE void TensorLoader::verify_tensor(const SourceTensor& tensor) {
  const std::uint64_t size = tensor.entry->end - tensor.entry->begin;
  if (!batch_.is_worth_sharing(size) || !tensor.reader->has_checksums())
    return tensor.reader->verify(*tensor.entry);
  jobs_.push_back({tensor, true});
  batch_.add_host_tensor(jobs_.size() - 1,
                         {nullptr, DType::u8, {static_cast<std::int64_t>(size)}, {0}});
}

RUNHOOK_INLINE void TensorLoader::finish_loading() {
  batch_.run_pieces(
      [&](TransferBatch::Piece& piece, const MutableTensorView& view, TransferBuffers& buffers) {
        const auto& [tensor, is_only_verified] = jobs_[piece.tensor_index];
        const std::size_t element_size =
            is_only_verified ? 1 : size_of(*parse_dtype(tensor.entry->dtype));
        CheckpointReader::Cursor cursor{tensor.entry->begin + piece.first_element * element_size,
                                        &buffers};
        piece.stored_size = static_cast<std::uint64_t>(view.size()) * element_size;
        buffers.read_ahead.discard_window();  // It may be from another shard.
        if (is_only_verified) {
          tensor.reader->skip_bytes(cursor, piece.stored_size);
        } else {
          tensor.reader->read_view(cursor, *parse_dtype(tensor.entry->dtype), view);
        }
        piece.crc = cursor.crc;
      },
      [&](std::size_t index, std::uint32_t crc) {
        jobs_[index].tensor.reader->verify_checksum(*jobs_[index].tensor.entry, crc);
      });
  jobs_.clear();
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
