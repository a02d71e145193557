#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runhook/state/variable.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Where the source and the destination of a copy are.
enum class CopyDirection {
  to_host,    ///< From the device's memory to the host's.
  to_device,  ///< From the host's memory to the device's.
  on_device,  ///< Within the device's memory.
};

/// Copies that run in order, beside the device's other work. One thread at a time uses it.
class DeviceStream {
 public:
  virtual ~DeviceStream() = default;
  /// Queues a copy of `size` bytes. Both ranges stay valid until `wait_for_copies` returns.
  virtual void start_copy(CopyDirection direction, char* destination, const char* source,
                          std::size_t size) = 0;
  /// Blocks until every queued copy is complete.
  virtual void wait_for_copies() = 0;
};

/// A GPU or another device with memory of its own. Any thread may call it, and a failure throws.
class Device {
 public:
  /// What `allocate_memory` allocates.
  enum class MemoryKind {
    pinned,  ///< Page-locked host memory, which the device can copy asynchronously.
    device,  ///< The device's own memory.
  };

  /// A pinned buffer, and a stream for its copies.
  struct Staging {
    static constexpr std::size_t buffer_size = 4 << 20;  ///< In bytes.
    std::shared_ptr<char> buffer;                        ///< Holds `buffer_size` bytes.
    std::unique_ptr<DeviceStream> stream;  ///< Used only by the holder of this object.
  };

  virtual ~Device() = default;
  /// Waits for the work on every stream.
  virtual void synchronize() = 0;
  /// Allocates `size` bytes, which the result frees. Returns null if there is not enough memory.
  virtual std::shared_ptr<char> allocate_memory(MemoryKind kind, std::size_t size) = 0;
  /// A new stream, which the caller owns.
  virtual std::unique_ptr<DeviceStream> create_stream() = 0;

  /// Pinning memory is slow, so the result returns to a pool when it is released. It must not
  /// outlive the device. Throws `IoError` if the buffer cannot be allocated.
  std::shared_ptr<Staging> acquire_staging();

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Staging>> pool_;
};

/// Elements in a device's memory, as a variable. A save or a restore first waits for all the
/// device's work.
class DeviceVariable final : public Variable {
 public:
  /// The elements are contiguous in row-major order. Throws `ConfigError` if `memory` has no
  /// device, or no data for them.
  DeviceVariable(DeviceMemory memory, const TensorSpec& spec);

  TensorSpec spec() const override { return spec_; }
  DeviceMemory get_device_memory() const override { return memory_; }
  const void* object() const override { return memory_.data.get(); }
  RUNHOOK_INLINE void read(FunctionRef<void(const TensorView&)> use) const override;
  RUNHOOK_INLINE void write(const Shape& shape,
                            FunctionRef<void(const MutableTensorView&)> fill) override;

 private:
  void copy_all(CopyDirection direction, char* destination, const char* source) const;
  std::size_t get_byte_count() const {
    return static_cast<std::size_t>(spec_.shape.element_count()) * size_of(spec_.dtype);
  }

  DeviceMemory memory_;
  TensorSpec spec_;
};

namespace detail {

/// One instance for each index. It is never destroyed, since its runtime may have shut down by
/// then.
template <class DeviceType>
DeviceType& get_shared_device(int index, const auto& argument) {
  static std::mutex mutex;
  static auto& devices = *new std::map<int, DeviceType>;
  const std::scoped_lock lock(mutex);
  return devices.try_emplace(index, argument).first->second;
}

}  // namespace detail

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/state/device-inl.hpp"
#endif
