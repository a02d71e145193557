#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "runhook/checkpoint/transfer_batch.hpp"
#include "runhook/core/crc32c.hpp"
#include "runhook/io/thread_executor.hpp"
#include "runhook/tensor/kernels/chunks.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE void TransferBatch::add_host_tensor(std::size_t tensor_index,
                                                   const MutableTensorView& view) {
  std::uint64_t first_element = 0;
  total_size_ += view.size_bytes();
  for_each_chunk(view, std::max(piece_size, choose_chunk_size(view)), [&](const TensorView& chunk) {
    pieces_.push_back({tensor_index, first_element, cast_to_mutable(chunk)});
    first_element += static_cast<std::uint64_t>(chunk.size());
  });
}

RUNHOOK_INLINE void TransferBatch::add_device_tensor(std::size_t tensor_index,
                                                     const DeviceMemory& memory,
                                                     const TensorSpec& spec) {
  std::size_t index = pieces_.size();
  add_host_tensor(tensor_index, {memory.data.get(), spec.dtype, {spec.shape.element_count()}});
  for (; index < pieces_.size(); ++index) pieces_[index].memory = memory;
}

RUNHOOK_INLINE void TransferBatch::run_pieces(
    Process process, FunctionRef<void(std::size_t tensor_index, std::uint32_t crc)> finish) {
  if (pieces_.empty()) return;
  Device* device = nullptr;
  for (const Piece& piece : pieces_) {
    if (waits_for_devices_ && piece.memory.device != nullptr &&
        std::exchange(device, piece.memory.device) != piece.memory.device)
      device->synchronize();
  }
  std::atomic<std::size_t> next_index = 0;
  run_in_parallel(std::min<std::uint64_t>({thread_count_, pieces_.size(),
                                           std::exchange(total_size_, 0) / (piece_size / 4)}),
                  [&] {
                    try {
                      process_pieces(next_index, process);
                    } catch (...) {
                      next_index = pieces_.size();
                      throw;
                    }
                  });
  const std::vector<Piece> pieces = std::exchange(pieces_, {});
  std::uint32_t crc = 0;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    crc = pieces[i].first_element == 0 ? pieces[i].crc
                                       : combine_crc32c(crc, pieces[i].crc, pieces[i].stored_size);
    if (i + 1 == pieces.size() || pieces[i + 1].first_element == 0)
      finish(pieces[i].tensor_index, crc);
  }
}

RUNHOOK_INLINE void TransferBatch::process_pieces(std::atomic<std::size_t>& next_index,
                                                  Process process) {
  struct Slot {
    Piece* piece = nullptr;
    Device* device = nullptr;
    std::shared_ptr<Device::Staging> staging;
  };
  const auto take_piece = [&](Slot& slot) {
    const std::size_t index = next_index++;
    slot.piece = index < pieces_.size() ? &pieces_[index] : nullptr;
    Device* device = slot.piece != nullptr ? slot.piece->memory.device : nullptr;
    if (device == nullptr) return;
    if (std::exchange(slot.device, device) != device) {
      if (slot.staging) slot.staging->stream->wait_for_copies();
      slot.staging = device->acquire_staging();
    }
    if (direction_ == CopyDirection::to_host)
      slot.staging->stream->start_copy(direction_, slot.staging->buffer.get(),
                                       slot.piece->view.data(), slot.piece->view.size_bytes());
  };

  TransferBuffers buffers;
  std::array<Slot, 2> slots;
  take_piece(slots[0]);
  for (std::size_t i = 0; slots[i].piece != nullptr; i = 1 - i) {
    Piece& piece = *slots[i].piece;
    // Only a copy to the host gains from taking the next piece early.
    const bool looks_ahead = direction_ == CopyDirection::to_host && piece.memory.device != nullptr;
    if (looks_ahead) take_piece(slots[1 - i]);
    if (piece.memory.device == nullptr) {
      process(piece, piece.view, buffers);
    } else {
      const Device::Staging& staging = *slots[i].staging;
      staging.stream->wait_for_copies();
      process(piece, {staging.buffer.get(), piece.view.dtype(), piece.view.shape()}, buffers);
      if (direction_ == CopyDirection::to_device)
        staging.stream->start_copy(direction_, piece.view.data(), staging.buffer.get(),
                                   piece.view.size_bytes());
    }
    if (!looks_ahead) take_piece(slots[1 - i]);
  }
  for (const Slot& slot : slots) {
    if (slot.staging) slot.staging->stream->wait_for_copies();
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
