#pragma once

#include <istream>
#include <ostream>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "runhook/state/variable.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A value that is stored as the bytes of a string.
class TextVariable : public Variable {
 public:
  RUNHOOK_INLINE TensorSpec spec() const final;
  RUNHOOK_INLINE void read(FunctionRef<void(const TensorView&)> use) const final;
  RUNHOOK_INLINE void write(const Shape& shape,
                            FunctionRef<void(const MutableTensorView&)> fill) final;
  bool can_take(const Shape& shape) const final { return shape.rank() == 1; }
  bool is_text() const final { return true; }

 private:
  virtual std::string get_text() const = 0;
  virtual void set_text(std::string text) = 0;
};

class StringVariable final : public TextVariable {
 public:
  explicit StringVariable(std::string& value) : value_(&value) {}
  const void* object() const override { return value_; }

 private:
  std::string get_text() const override { return *value_; }
  void set_text(std::string text) override { *value_ = std::move(text); }

  std::string* value_;
};

/// The text of a random engine or distribution. Standard libraries differ in how they serialize
/// these and in what they draw from them, so the text begins with the library's name.
class RandomStateVariable : public TextVariable {
 public:
  RUNHOOK_INLINE std::string objection_to(std::string_view text) const final;
  bool is_random_state() const final { return true; }

  RUNHOOK_INLINE std::string find_save_error() const final;

 private:
  virtual void write_state(std::ostream& stream) const = 0;
  /// Reads into the state or, given `output`, into a copy that it then writes there.
  virtual void read_state(std::istream& stream, std::ostream* output) const = 0;
  /// Whether equal text implies equal draws, after `read_state`.
  virtual bool is_text_complete() const = 0;
  /// Whether its `>>` normalizes weights again, and so may not invert `<<`.
  virtual bool has_weights() const = 0;

  RUNHOOK_INLINE std::string get_text() const final;
  RUNHOOK_INLINE void set_text(std::string text) final;
  std::string find_read_error(std::string_view text) const;
};

template <class T>
class RandomVariable final : public RandomStateVariable {
#if defined(_LIBCPP_VERSION)
  // Of the distributions with a parameter `n`, only that one has state.
  static_assert(
      !requires(T state) {
        state.n();
        requires sizeof(T) > sizeof(state.param());
      },
      "libc++ does not save the state of a student_t_distribution: track only the engine, and "
      "construct the distribution in each step");
#endif

 public:
  explicit RandomVariable(T& state) : state_(&state) {}
  const void* object() const override { return state_; }

 private:
  void write_state(std::ostream& stream) const override { stream << *state_; }
  void read_state(std::istream& stream, std::ostream* output) const override {
    T copy = *state_;
    stream >> (output != nullptr ? copy : *state_);
    if (output != nullptr) *output << copy;
  }
  /// The piecewise distributions derive more tables from their weights than they write.
  bool is_text_complete() const override {
    return !requires { state_->densities(); };
  }
  bool has_weights() const override {
    return !is_text_complete() || requires { state_->probabilities(); };
  }

  T* state_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/state/text_variable-inl.hpp"
#endif
