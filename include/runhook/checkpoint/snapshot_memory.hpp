#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "runhook/checkpoint/snapshot.hpp"
#include "runhook/core/bytes.hpp"
#include "runhook/state/device.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Holds the copy of one snapshot, and keeps its memory for the next.
class SnapshotMemory {
 public:
  /// A snapshot that no longer depends on the variables, and is valid until the next call. A
  /// device's tensors go to pinned memory or, with `stays_on_device`, to its own. Returns nothing
  /// if there is not enough memory.
  std::optional<Snapshot> copy_snapshot(Snapshot& snapshot, bool stays_on_device, int thread_count);

 private:
  /// The memory for the tensors of one device, or of the host.
  struct Region {
    Device* device = nullptr;
    std::shared_ptr<char> memory{};
    std::size_t capacity = 0;
    std::size_t used_size = 0;

    /// Returns the offset of `size` new bytes.
    std::size_t claim_bytes(std::size_t size) {
      return std::exchange(used_size, used_size + (size + 63) / 64 * 64);
    }
  };

  /// A piece that any thread may copy later.
  struct HostCopy {
    const char* source;
    char* destination;
  };
  static constexpr std::size_t host_piece_size = 1 << 20;

  Region& get_region(Device* device);
  bool allocate_regions(Snapshot& snapshot, bool stays_on_device);
  static MutableTensorView copy_host_tensor(const TensorEntry& entry, const Variable& variable,
                                            char* destination,
                                            std::vector<HostCopy>* shared_copies);

  std::vector<Region> regions_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/snapshot_memory-inl.hpp"
#endif
