#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/snapshot_memory.hpp"
#include "runhook/core/cpu.hpp"
#include "runhook/io/thread_executor.hpp"
#include "runhook/state/bindings.hpp"
#include "runhook/tensor/kernels/chunks.hpp"
#include "runhook/tensor/kernels/copy.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE std::optional<Snapshot> SnapshotMemory::copy_snapshot(Snapshot& snapshot,
                                                                     bool stays_on_device,
                                                                     int thread_count) {
  if (!allocate_regions(snapshot, stays_on_device)) {
    regions_.clear();
    return std::nullopt;
  }
  TrackedItems items;
  items.reserve(snapshot.get_entries().size());
  std::map<Device*, std::shared_ptr<Device::Staging>> stagings;
  std::vector<HostCopy> host_copies;
  snapshot.for_each_tensor([&](TensorEntry& entry, const Variable& variable,
                               const TrackedItem& item) {
    const DeviceMemory source = variable.get_device_memory();
    Region& region = get_region(source.device);
    const std::size_t size = entry.end - entry.begin;
    const std::size_t offset = region.claim_bytes(size);
    if (region.used_size > region.capacity) Snapshot::throw_changed(entry.name);
    char* destination = region.memory.get() + offset;
    TrackedItem& copy = items.emplace_back(TrackedItem{
        .name = entry.name, .options = item.options, .holds_scalars = item.holds_scalars});
    if (source.device == nullptr) {
      const bool can_wait =
          thread_count > 1 && variable.is_addressable() && !item.group && !item.is_column;
      return copy.variable.reset(new ViewVariable(
          copy_host_tensor(entry, variable, destination, can_wait ? &host_copies : nullptr)));
    }
    const TensorSpec spec = variable.spec();
    if (stays_on_device) {
      copy.variable.reset(new DeviceVariable({source.device, {region.memory, destination}}, spec));
    } else {
      copy.variable.reset(new ViewVariable({destination, spec.dtype, spec.shape}));
    }
    if (size == 0) return;
    // A group may have just computed the tensor, and may reuse or free its memory.
    std::shared_ptr<Device::Staging>& staging = stagings[source.device];
    if (!staging || item.group) source.device->synchronize();
    if (!staging) staging = source.device->acquire_staging();
    staging->stream->start_copy(stays_on_device ? CopyDirection::on_device : CopyDirection::to_host,
                                destination, source.data.get(), size);
    if (item.group) staging->stream->wait_for_copies();
  });

  std::atomic<std::size_t> next_index = 0;
  run_in_parallel(std::min(static_cast<std::size_t>(thread_count), host_copies.size()), [&] {
    for (std::size_t i = next_index++; i < host_copies.size(); i = next_index++)
      copy_without_caching(host_copies[i].destination, host_copies[i].source, host_piece_size);
  });
  for (const auto& [device, staging] : stagings) staging->stream->wait_for_copies();
  Metadata sizes;
  snapshot.write_sizes(sizes);
  return Snapshot(std::move(items), std::move(sizes));
}

RUNHOOK_INLINE SnapshotMemory::Region& SnapshotMemory::get_region(Device* device) {
  for (Region& region : regions_) {
    if (region.device == device) return region;
  }
  return regions_.emplace_back(Region{device});
}

RUNHOOK_INLINE bool SnapshotMemory::allocate_regions(Snapshot& snapshot, bool stays_on_device) {
  for (Region& region : regions_) region.used_size = 0;
  snapshot.for_each_tensor(
      [&](TensorEntry& entry, const Variable& variable, const TrackedItem& /*item*/) {
        get_region(variable.get_device_memory().device).claim_bytes(entry.end - entry.begin);
      });
  for (Region& region : regions_) {
    const std::size_t size = std::exchange(region.used_size, 0);
    if (size <= region.capacity) continue;
    region.memory.reset();  // First, so that the old and the new memory never coexist.
    // The margin is for the text of a random engine, whose length varies.
    region.capacity = size + (region.device == nullptr ? 4096 : 0);
    if (region.device != nullptr) {
      region.memory = region.device->allocate_memory(
          stays_on_device ? Device::MemoryKind::device : Device::MemoryKind::pinned,
          region.capacity);
    } else {
      constexpr std::align_val_t alignment{64};
      region.memory.reset(
          static_cast<char*>(::operator new(region.capacity, alignment, std::nothrow)),
          [](char* memory) { ::operator delete(memory, alignment); });
    }
    if (!region.memory) return false;
  }
  return true;
}

/// A dense layout stays as it is, since reordering is the worker's job.
RUNHOOK_INLINE MutableTensorView
SnapshotMemory::copy_host_tensor(const TensorEntry& entry, const Variable& variable,
                                 char* destination, std::vector<HostCopy>* shared_copies) {
  MutableTensorView copy(destination, *parse_dtype(entry.dtype), Shape(entry.shape));
  std::size_t copied_size = 0;
  variable.read_chunks([&](const TensorView& view) {
    if (view.dtype() != copy.dtype() || view.size_bytes() > copy.size_bytes() - copied_size)
      Snapshot::throw_changed(entry.name);
    if (view.size() > 0 && view.shape() == copy.shape() && is_dense(view)) {
      std::size_t offset = 0;
      for (; shared_copies != nullptr && offset + host_piece_size <= view.size_bytes();
           offset += host_piece_size)
        shared_copies->push_back({view.data() + offset, destination + offset});
      copy_without_caching(destination + offset, view.data() + offset, view.size_bytes() - offset);
      copy = {destination, view.dtype(), view.shape(), view.strides()};
    } else {
      copy_tensor(view, {destination + copied_size, view.dtype(), view.shape()});
    }
    copied_size += view.size_bytes();
  });
  if (copied_size != copy.size_bytes()) Snapshot::throw_changed(entry.name);
  return copy;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
