#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runhook/core/bytes.hpp"
#include "runhook/io/read_ahead_buffer.hpp"
#include "runhook/state/device.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Splits tensors into pieces, which threads then share. A piece on a device passes through pinned
/// memory, and its copy overlaps with the work on its neighbour.
class TransferBatch {
 public:
  struct Piece {
    std::size_t tensor_index;  ///< As the caller gave it.
    std::uint64_t first_element;
    MutableTensorView view;
    DeviceMemory memory{};  ///< If it has a device, `view` points there.
    std::uint64_t stored_size = 0;
    std::uint32_t crc = 0;
  };

  /// Reads or writes the piece through `host_view`, on any thread, and sets its size and checksum.
  using Process =
      FunctionRef<void(Piece& piece, const MutableTensorView& host_view, TransferBuffers& buffers)>;

  /// `direction` is `to_host` for a save, and `to_device` for a restore.
  /// Without `waits_for_devices`, no work may be queued on the memory.
  TransferBatch(CopyDirection direction, int thread_count, bool waits_for_devices = true)
      : direction_(direction),
        thread_count_(static_cast<std::size_t>(thread_count)),
        waits_for_devices_(waits_for_devices) {}

  /// Whether a tensor of `size` bytes in the host's memory is worth sharing.
  bool is_worth_sharing(std::uint64_t size) const {
    return thread_count_ > 1 && size >= piece_size / 8;
  }
  /// The memory must stay valid until `run_pieces`. A view without data only stands for its size.
  void add_host_tensor(std::size_t tensor_index, const MutableTensorView& view);
  void add_device_tensor(std::size_t tensor_index, const DeviceMemory& memory,
                         const TensorSpec& spec);

  /// Processes the pieces and empties the batch. With one thread they come in order. It then passes
  /// each tensor's checksum to `finish`.
  void run_pieces(Process process,
                  FunctionRef<void(std::size_t tensor_index, std::uint32_t crc)> finish);

 private:
  static constexpr std::size_t piece_size = Device::Staging::buffer_size;

  void process_pieces(std::atomic<std::size_t>& next_index, Process process);

  CopyDirection direction_;
  std::size_t thread_count_;
  bool waits_for_devices_;
  std::vector<Piece> pieces_;
  std::uint64_t total_size_ = 0;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/transfer_batch-inl.hpp"
#endif
