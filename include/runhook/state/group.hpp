#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "runhook/state/bindings.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Receives a group's tensors one at a time. Names are relative to the group's prefix.
class GroupWriter {
 public:
  /// `value` is anything that can be tracked as one tensor or reported, or a `Variable`. It is not
  /// used after the call. Writing one name twice is a `ConfigError`.
  template <class T>
  void write(std::string_view name, const T& value) {
    if constexpr (std::is_base_of_v<Variable, T>) {
      write_variable(name, value);
    } else if constexpr (detail::RandomState<T>) {
      T copy = value;
      write_variable(name, detail::bind_variable(copy));
    } else if constexpr (detail::BitVector<T>) {
      write_variable(name, detail::bind_variable(const_cast<T&>(value)));  // It is only read.
    } else {
      detail::with_view(value, [&](const TensorView& view) {
        // The variable is passed on as const, so nothing writes through it.
        write_variable(name, detail::ViewVariable(detail::cast_to_mutable(view)));
      });
    }
  }

 protected:
  ~GroupWriter() = default;

 private:
  virtual void write_variable(std::string_view name, const Variable& variable) = 0;
};

/// Provides a group's tensors one at a time, already verified. Names are relative to its prefix.
class GroupReader {
 public:
  /// Sorted, and possibly empty.
  virtual std::vector<std::string> names() const = 0;
  /// The stored type and shape, or nothing if the tensor is absent.
  virtual std::optional<TensorSpec> spec(std::string_view name) const = 0;

  /// The step of the checkpoint, if a session saved it.
  virtual std::optional<std::int64_t> get_step() const { return std::nullopt; }
  /// Whether the values begin a new run, which should not continue the old one's position or
  /// schedule.
  virtual bool is_warm_start() const { return false; }
  /// Writes to the log of the session that is resuming, if there is one.
  virtual void warn(std::string_view /*text*/) {}

  /// `target` is anything that can be tracked as one tensor, or a `Variable`. It is resized if it
  /// can be. Throws `CheckpointError` if the tensor is absent or incompatible.
  template <class T>
  void read(std::string_view name, T&& target) {
    if constexpr (std::is_base_of_v<Variable, std::remove_reference_t<T>>) {
      read_variable(name, target);
    } else {
      static_assert(detail::is_writable_target<T>,
                    "read into a variable that is not const or temporary");
      auto variable = detail::bind_variable(target);
      read_variable(name, variable);
    }
  }

 protected:
  ~GroupReader() = default;

 private:
  virtual void read_variable(std::string_view name, Variable& variable) = 0;
};

}  // namespace runhook::inline RUNHOOK_ABI
