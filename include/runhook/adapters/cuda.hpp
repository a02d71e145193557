#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "runhook/checkpoint/variables.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/state/device.hpp"

namespace runhook::inline RUNHOOK_ABI {

// Tracks raw device pointers. It needs only the CUDA runtime's headers and library, not nvcc.

namespace detail {

inline void throw_if_cuda_failed(cudaError_t status, std::string_view function_name) {
  if (status != cudaSuccess)
    throw Error(format_message("{} failed: {}", function_name, cudaGetErrorString(status)));
}

/// Makes a device the thread's current one for its lifetime.
class CudaDeviceGuard {
 public:
  explicit CudaDeviceGuard(int index) {
    throw_if_cuda_failed(cudaGetDevice(&previous_index_), "cudaGetDevice");
    if (index == previous_index_) return;
    // A new thread reports device 0, and selecting that again would create a context there.
    needs_reset_ = has_current_context();
    throw_if_cuda_failed(cudaSetDevice(index), "cudaSetDevice");
  }
  CudaDeviceGuard(const CudaDeviceGuard&) = delete;
  CudaDeviceGuard& operator=(const CudaDeviceGuard&) = delete;
  ~CudaDeviceGuard() {
    if (needs_reset_) cudaSetDevice(previous_index_);
  }

 private:
  static bool has_current_context() {
    void* function = nullptr;
    void* context = nullptr;
    throw_if_cuda_failed(
        cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &function, 12'000, cudaEnableDefault),
        "cudaGetDriverEntryPointByVersion");
    return reinterpret_cast<int (*)(void**)>(function)(&context) != 0 || context != nullptr;
  }

  int previous_index_ = 0;
  bool needs_reset_ = false;
};

class CudaStream final : public DeviceStream {
 public:
  /// It does not wait for the default stream, so its copies overlap with training.
  explicit CudaStream(int index) : index_(index) {
    const CudaDeviceGuard guard(index_);
    throw_if_cuda_failed(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking),
                         "cudaStreamCreate");
  }
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override { cudaStreamDestroy(stream_); }

  void start_copy(CopyDirection /*direction*/, char* destination, const char* source,
                  std::size_t size) override {
    const CudaDeviceGuard guard(index_);
    throw_if_cuda_failed(cudaMemcpyAsync(destination, source, size, cudaMemcpyDefault, stream_),
                         "cudaMemcpyAsync");
  }
  void wait_for_copies() override {
    const CudaDeviceGuard guard(index_);
    throw_if_cuda_failed(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
  }

 private:
  int index_;
  cudaStream_t stream_ = nullptr;
};

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int index) : index_(index) {}

  void synchronize() override {
    const CudaDeviceGuard guard(index_);
    throw_if_cuda_failed(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  }

  std::shared_ptr<char> allocate_memory(MemoryKind kind, std::size_t size) override {
    const CudaDeviceGuard guard(index_);
    void* memory = nullptr;
    const bool is_pinned = kind == MemoryKind::pinned;
    const cudaError_t status =
        is_pinned ? cudaHostAlloc(&memory, size, cudaHostAllocPortable) : cudaMalloc(&memory, size);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // Otherwise the user's next check would report it.
      return nullptr;
    }
    throw_if_cuda_failed(status, is_pinned ? "cudaHostAlloc" : "cudaMalloc");
    return {static_cast<char*>(memory), is_pinned ? cudaFreeHost : cudaFree};
  }

  std::unique_ptr<DeviceStream> create_stream() override {
    return std::make_unique<CudaStream>(index_);
  }

 private:
  int index_;
};

}  // namespace detail

/// Borrows `shape` elements at `data`, contiguous in row-major order, for `Variables::track` or a
/// group. The memory must not move. Throws `ConfigError` unless it is a device's or managed memory,
/// and `Error` if a CUDA call fails.
template <Number T>
std::shared_ptr<Variable> make_cuda_variable(T* data, const Shape& shape) {
  cudaPointerAttributes attributes{};
  detail::throw_if_cuda_failed(cudaPointerGetAttributes(&attributes, data),
                               "cudaPointerGetAttributes");
  if (attributes.type != cudaMemoryTypeDevice && attributes.type != cudaMemoryTypeManaged)
    throw ConfigError(
        "make_cuda_variable needs a pointer to device memory: track host memory as a std::span");
  return std::make_shared<DeviceVariable>(
      DeviceMemory{
          &detail::get_shared_device<detail::CudaDevice>(attributes.device, attributes.device),
          {std::shared_ptr<void>(), reinterpret_cast<char*>(data)}},
      TensorSpec{dtype_of<T>, shape});
}

}  // namespace runhook::inline RUNHOOK_ABI
