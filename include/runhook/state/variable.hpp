#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "runhook/core/function_ref.hpp"
#include "runhook/tensor/tensor_view.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The type and shape of a tensor, without its data.
struct TensorSpec {
  DType dtype = DType::u8;  ///< Of each element.
  Shape shape{};            ///< Of rank 0 for a single number.

  friend bool operator==(const TensorSpec&, const TensorSpec&) = default;
};

/// Such as "F32 [2, 3]".
inline std::string to_string(const TensorSpec& spec) {
  return std::string(to_string(spec.dtype)).append(" ").append(to_string(spec.shape));
}

class Device;

/// The address of a tensor's elements on a device.
struct DeviceMemory {
  /// Borrowed. Null for the host's memory.
  Device* device = nullptr;
  /// It need not own the memory.
  std::shared_ptr<char> data{};
};

/// One tensor of a checkpoint, wherever it is stored. `Variables::track` creates these; derive from
/// it only for memory that cannot be addressed directly, such as a device's.
class Variable {
 public:
  virtual ~Variable() = default;

  /// The type and shape of the current value.
  virtual TensorSpec spec() const = 0;
  /// Passes the current value to `use`.
  virtual void read(FunctionRef<void(const TensorView&)> use) const = 0;
  /// Takes `shape`, which is its own or one that `can_take` accepted, and has `fill` set the value.
  virtual void write(const Shape& shape, FunctionRef<void(const MutableTensorView&)> fill) = 0;

  ///@{
  /// Like `read` and `write`, but the value may come in several views, which are consecutive in
  /// row-major order. Override these if one view of the whole would take a copy.
  virtual void read_chunks(FunctionRef<void(const TensorView&)> use) const { read(use); }
  virtual void write_chunks(const Shape& shape, FunctionRef<void(const MutableTensorView&)> fill) {
    write(shape, fill);
  }
  ///@}

  /// Why a restore could not read the present value back, or an empty string. That is an error
  /// unless the program starts with this value.
  virtual std::string find_save_error() const { return {}; }

  /// Whether it can be resized to `shape`.
  virtual bool can_take(const Shape& /*shape*/) const { return false; }
  /// Whether the view that `read` passes stays valid after the call.
  virtual bool is_addressable() const { return false; }
  /// Whether the view that `write` passes may still be filled after the call, by another thread.
  virtual bool is_writable_in_place() const { return false; }

  /// Where the elements are, if they are on a device and contiguous in row-major order. Saves and
  /// restores then copy them in pieces, instead of calling `read` and `write`.
  virtual DeviceMemory get_device_memory() const { return {}; }

  /// The tracked object's address, if it is held by reference. By it, a session refuses to move a
  /// functor that contains the object.
  virtual const void* object() const { return nullptr; }

  /// Whether it is a random engine or distribution, which an extra evaluation must not advance.
  virtual bool is_random_state() const { return false; }

  /// Text takes its length from the file, and is passed to `objection_to` before anything is
  /// restored.
  virtual bool is_text() const { return false; }
  /// Why `text` cannot be this variable's value, or an empty string if it can.
  virtual std::string objection_to(std::string_view /*text*/) const { return {}; }
};

}  // namespace runhook::inline RUNHOOK_ABI
