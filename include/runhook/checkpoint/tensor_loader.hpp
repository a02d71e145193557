#pragma once

#include <vector>

#include "runhook/checkpoint/tensor_source.hpp"
#include "runhook/checkpoint/transfer_batch.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Loads and verifies tensors. It calls variables only on the caller's thread, and leaves what
/// threads can share, or what goes to a device, until `finish_loading`.
class TensorLoader {
 public:
  explicit TensorLoader(int thread_count) : batch_(CopyDirection::to_device, thread_count) {}

  /// `variable` must be compatible, and must not move its memory before `finish_loading`.
  void load_tensor(const SourceTensor& tensor, Variable& variable);
  void verify_tensor(const SourceTensor& tensor);
  void finish_loading();

 private:
  struct Job {
    SourceTensor tensor;
    bool is_only_verified;
  };

  TransferBatch batch_;
  std::vector<Job> jobs_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/tensor_loader-inl.hpp"
#endif
