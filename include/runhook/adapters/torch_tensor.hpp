#pragma once

#include <torch/types.h>
#include <torch/utils.h>

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "runhook/adapters/torch_device.hpp"
#include "runhook/checkpoint/variables.hpp"
#include "runhook/core/format.hpp"

namespace runhook::inline RUNHOOK_ABI {
namespace detail {

/// In the order of `DType`.
inline constexpr std::array torch_scalar_types{
    at::kBool,     at::kByte,  at::kChar,   at::kUInt16,        at::kShort,
    at::kUInt32,   at::kInt,   at::kUInt64, at::kLong,          at::kHalf,
    at::kBFloat16, at::kFloat, at::kDouble, at::kFloat8_e4m3fn, at::kFloat8_e5m2};

/// A complex tensor has the type of its parts, and a last dimension of size 2.
inline TensorSpec get_torch_spec(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.layout() != at::kStrided)
    throw ConfigError("only dense, defined LibTorch tensors can be saved or reported");
  Shape shape(std::span(tensor.sizes().data(), tensor.sizes().size()));
  if (tensor.is_complex()) shape.push_back(2);
  for (std::size_t i = 0; i < torch_scalar_types.size(); ++i) {
    if (torch_scalar_types[i] == c10::toRealValueType(tensor.scalar_type()))
      return {static_cast<DType>(i), shape};
  }
  throw ConfigError(format_message("LibTorch tensors of type {} cannot be saved or reported",
                                   c10::toString(tensor.scalar_type())));
}

/// The tensor must be in the host's memory.
inline MutableTensorView view_host_tensor(const at::Tensor& tensor) {
  const TensorSpec spec = get_torch_spec(tensor);
  const at::Tensor real = tensor.is_complex() ? at::view_as_real(tensor.detach()) : tensor;
  return {real.data_ptr(), spec.dtype, spec.shape,
          Shape(std::span(real.strides().data(), real.strides().size()))};
}

}  // namespace detail

/// A tensor on a device is copied to the host, and so waited for, only when its view is taken.
template <>
struct TensorAdapter<at::Tensor> {
  /// Throws `ConfigError` unless `tensor` is dense, defined, and of a supported type.
  static void with_view(const at::Tensor& tensor, FunctionRef<void(const TensorView&)> use) {
    detail::get_torch_spec(tensor);
    const at::Tensor host = tensor.detach().resolve_neg().resolve_conj().cpu();
    use(detail::view_host_tensor(host));
  }
};

/// A LibTorch tensor as a variable. It shares the tensor's storage, and restores into it in place.
class TorchVariable final : public Variable {
 public:
  /// For a group's `write` and `read`. `track_tensor` creates one itself.
  explicit TorchVariable(at::Tensor tensor) : tensor_(std::move(tensor)) {}

  TensorSpec spec() const override { return detail::get_torch_spec(tensor_); }
  void read(FunctionRef<void(const TensorView&)> use) const override {
    synchronize_device();
    TensorAdapter<at::Tensor>::with_view(tensor_, use);
  }
  DeviceMemory get_device_memory() const override {
    Device* device = detail::find_torch_device(tensor_.device());
    if (device == nullptr || !tensor_.is_contiguous() || tensor_.is_neg() || tensor_.is_conj())
      return {};
    return {device, detail::TorchDevice::share_memory(tensor_)};
  }
  bool is_writable_in_place() const override { return is_addressable(); }
  bool is_addressable() const override {
    return tensor_.is_cpu() && !tensor_.is_neg() && !tensor_.is_conj();
  }
  /// By this, a restore recognizes tied weights on a device.
  const void* object() const override {
    return tensor_.is_meta() ? nullptr : tensor_.const_data_ptr();
  }

  void write(const Shape& /*shape*/, FunctionRef<void(const MutableTensorView&)> fill) override {
    const torch::NoGradGuard no_grad;
    const at::Tensor host =
        is_addressable() ? tensor_ : at::empty(tensor_.sizes(), tensor_.options().device(at::kCPU));
    fill(detail::view_host_tensor(host));
    if (is_addressable()) return;
    synchronize_device();
    tensor_.copy_(host);
  }

 private:
  void synchronize_device() const {
    if (Device* device = detail::find_torch_device(tensor_.device())) device->synchronize();
  }

  at::Tensor tensor_;
};

/// Tracks a dense tensor, whose storage it shares. A complex one is stored as by `view_as_real`. A
/// buffer that already has infinities and no NaN, such as an attention mask, may keep them. Throws
/// `ConfigError` for a tensor that cannot be saved.
inline void track_tensor(Variables& variables, std::string_view name, const at::Tensor& tensor,
                         TrackOptions options = {}) {
  try {
    detail::get_torch_spec(tensor);
  } catch (const ConfigError& error) {
    throw ConfigError(
        detail::format_message("cannot track {}: {}", detail::quote_json(name), error.what()));
  }
  if (!tensor.requires_grad() && !tensor.is_meta() && tensor.is_floating_point() &&
      tensor.element_size() > 1)
    options.allow_non_finite = options.allow_non_finite || (tensor.isinf().any().item<bool>() &&
                                                            !tensor.isnan().any().item<bool>());
  variables.track(name, std::make_shared<TorchVariable>(tensor), options);
}

}  // namespace runhook::inline RUNHOOK_ABI
