#pragma once

#include <ATen/ATen.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "runhook/state/device.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

// These use only LibTorch's generic interfaces, so they need no CUDA headers.

class TorchStream final : public DeviceStream {
 public:
  explicit TorchStream(at::Device device)
      : stream_(c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device)) {}

  void start_copy(CopyDirection direction, char* destination, const char* source,
                  std::size_t size) override {
    const c10::StreamGuard guard(stream_);
    const auto wrap_bytes = [&](const char* bytes, bool is_on_host) {
      const at::Device device = is_on_host ? at::Device(at::kCPU) : stream_.device();
      return at::for_blob(const_cast<char*>(bytes), {static_cast<std::int64_t>(size)})
          .options(at::device(device).dtype(at::kByte))
          .target_device(device)
          .make_tensor();
    };
    wrap_bytes(destination, direction == CopyDirection::to_host)
        .copy_(wrap_bytes(source, direction == CopyDirection::to_device), /*non_blocking=*/true);
  }
  void wait_for_copies() override { stream_.synchronize(); }

 private:
  c10::Stream stream_;
};

class TorchDevice final : public Device {
 public:
  explicit TorchDevice(at::Device device) : device_(device) {}

  void synchronize() override {
    c10::impl::VirtualGuardImpl(device_.type()).synchronizeDevice(device_.index());
  }

  std::shared_ptr<char> allocate_memory(MemoryKind kind, std::size_t size) override {
    const at::TensorOptions options = at::dtype(at::kByte);
    try {
      const c10::DeviceGuard guard(device_);
      return share_memory(at::empty(
          {static_cast<std::int64_t>(size)},
          kind == MemoryKind::pinned ? options.pinned_memory(true) : options.device(device_)));
    } catch (const c10::Error&) {
      return nullptr;
    }
  }

  std::unique_ptr<DeviceStream> create_stream() override {
    return std::make_unique<TorchStream>(device_);
  }

  /// The result keeps `tensor` alive.
  static std::shared_ptr<char> share_memory(const at::Tensor& tensor) {
    return {std::make_shared<at::Tensor>(tensor), static_cast<char*>(tensor.data_ptr())};
  }

 private:
  at::Device device_;
};

/// Null unless it is a CUDA or ROCm device.
inline Device* find_torch_device(const at::Device& device) {
  return device.is_cuda() ? &get_shared_device<TorchDevice>(device.index(), device) : nullptr;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
