#pragma once

#include <atomic>
#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <runhook/state/device.hpp>
#include <utility>
#include <vector>

/// A device in the host's memory. Like a real one, it does its work only when that is waited for.
class HostDevice final : public runhook::Device {
 public:
  void synchronize() override {
    const std::scoped_lock lock(mutex_);
    for (const auto& kernel : std::exchange(queued_kernels, {})) kernel();
  }

  std::shared_ptr<char> allocate_memory(MemoryKind /*kind*/, std::size_t size) override {
    if (size > max_allocation_size) return nullptr;
    ++allocation_count;
    return {new char[size], std::default_delete<char[]>()};
  }

  std::unique_ptr<runhook::DeviceStream> create_stream() override {
    return std::make_unique<Stream>();
  }

  /// `values` must not move.
  std::shared_ptr<runhook::Variable> make_variable(std::vector<float>& values) {
    return std::make_shared<runhook::DeviceVariable>(
        runhook::DeviceMemory{this,
                              {std::shared_ptr<void>(), reinterpret_cast<char*>(values.data())}},
        runhook::TensorSpec{runhook::DType::f32, {std::ssize(values)}});
  }

  std::vector<std::function<void()>> queued_kernels;
  std::size_t max_allocation_size = std::size_t{1} << 30;
  std::atomic<int> allocation_count = 0;

 private:
  class Stream final : public runhook::DeviceStream {
   public:
    void start_copy(runhook::CopyDirection /*direction*/, char* destination, const char* source,
                    std::size_t size) override {
      copies_.emplace_back([=] { std::memcpy(destination, source, size); });
    }
    void wait_for_copies() override {
      for (const auto& copy : std::exchange(copies_, {})) copy();
    }

   private:
    std::vector<std::function<void()>> copies_;
  };

  std::mutex mutex_;
};
