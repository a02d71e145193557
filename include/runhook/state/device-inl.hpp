#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "runhook/core/bytes.hpp"
#include "runhook/core/error.hpp"
#include "runhook/state/device.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE std::shared_ptr<Device::Staging> Device::acquire_staging() {
  std::unique_ptr<Staging> staging;
  if (const std::scoped_lock lock(mutex_); !pool_.empty()) {
    staging = std::move(pool_.back());
    pool_.pop_back();
  }
  if (!staging)
    staging = std::make_unique<Staging>(allocate_memory(MemoryKind::pinned, Staging::buffer_size),
                                        create_stream());
  if (!staging->buffer)
    throw IoError("cannot allocate pinned memory for a copy to or from a device");
  return {staging.release(), [this](Staging* released) {
            std::unique_ptr<Staging> owner(released);
            try {
              owner->stream->wait_for_copies();  // After an exception, one may still be running.
            } catch (...) {
              return;
            }
            const std::scoped_lock lock(mutex_);
            pool_.push_back(std::move(owner));
          }};
}

RUNHOOK_INLINE DeviceVariable::DeviceVariable(DeviceMemory memory, const TensorSpec& spec)
    : memory_(std::move(memory)), spec_(spec) {
  if (memory_.device == nullptr || (!memory_.data && get_byte_count() > 0))
    throw ConfigError("device memory cannot be tracked through a null pointer");
}

RUNHOOK_INLINE void DeviceVariable::read(FunctionRef<void(const TensorView&)> use) const {
  detail::ScratchBuffer buffer;
  char* bytes = buffer.reserve_bytes(get_byte_count()).data();
  copy_all(CopyDirection::to_host, bytes, memory_.data.get());
  use({bytes, spec_.dtype, spec_.shape});
}

RUNHOOK_INLINE void DeviceVariable::write(const Shape& /*shape*/,
                                          FunctionRef<void(const MutableTensorView&)> fill) {
  detail::ScratchBuffer buffer;
  char* bytes = buffer.reserve_bytes(get_byte_count()).data();
  fill({bytes, spec_.dtype, spec_.shape});
  copy_all(CopyDirection::to_device, memory_.data.get(), bytes);
}

RUNHOOK_INLINE void DeviceVariable::copy_all(CopyDirection direction, char* destination,
                                             const char* source) const {
  if (get_byte_count() == 0) return;
  memory_.device->synchronize();
  const std::shared_ptr<Device::Staging> staging = memory_.device->acquire_staging();
  staging->stream->start_copy(direction, destination, source, get_byte_count());
  staging->stream->wait_for_copies();
}

}  // namespace runhook::inline RUNHOOK_ABI
