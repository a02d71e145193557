#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "runhook/core/error.hpp"
#include "runhook/state/text_variable.hpp"
#include "runhook/state/variable.hpp"
#include "runhook/tensor/tensor_adapter.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

// Binds the C++ values that can be tracked as one tensor to `Variable`s.

template <class T>
concept RandomState = requires(T& state, std::iostream& stream) {
  typename T::result_type;
  stream << state;
  stream >> state;
};

/// `std::vector<bool>`.
template <class T>
concept BitVector = requires(T& bits) {
  bits.flip();
  bits.resize(0);
  requires std::is_same_v<typename T::value_type, bool>;
};

/// A type whose elements can be viewed and written in place.
template <class T>
concept Addressable = requires(T& value) { AdapterOf<T>::get_view(value); };

/// Maps, blocks and spans: small objects that point to memory which they do not own.
template <class T>
concept ViewType = Addressable<T> && requires { requires AdapterOf<T>::is_view; };

template <class T>
concept ResizableType =
    requires(T& value, const Shape& shape) { AdapterOf<T>::resize(value, shape); };

template <class T>
concept Bindable = Addressable<T> || RandomState<T> || BitVector<T>;

/// Whether `T&&` denotes memory that can be written and that outlives the expression.
template <class T>
inline constexpr bool is_writable_target =
    !std::is_const_v<std::remove_reference_t<T>> &&
    (std::is_lvalue_reference_v<T> || ViewType<std::remove_cvref_t<T>>);

class ViewVariable final : public Variable {
 public:
  explicit ViewVariable(const MutableTensorView& view) : view_(view) {}

  TensorSpec spec() const override { return {view_.dtype(), view_.shape()}; }
  void read(FunctionRef<void(const TensorView&)> use) const override { use(view_); }
  void write(const Shape& /*shape*/, FunctionRef<void(const MutableTensorView&)> fill) override {
    fill(view_);
  }
  bool is_addressable() const override { return true; }
  bool is_writable_in_place() const override { return true; }

 private:
  MutableTensorView view_;
};

/// An object that owns its elements, whose size and address are looked up at each use.
class ObjectVariableBase : public Variable {
 public:
  RUNHOOK_INLINE TensorSpec spec() const final;
  RUNHOOK_INLINE void read(FunctionRef<void(const TensorView&)> use) const final;
  RUNHOOK_INLINE void write(const Shape& shape,
                            FunctionRef<void(const MutableTensorView&)> fill) final;
  RUNHOOK_INLINE bool can_take(const Shape& shape) const final;
  bool is_addressable() const override { return true; }
  bool is_writable_in_place() const final { return true; }

 private:
  virtual MutableTensorView get_view() const = 0;
  /// `shape` has the object's rank.
  virtual bool can_resize(const Shape& shape) const = 0;
  virtual void resize_object(const Shape& shape) = 0;
};

template <class T>
class ObjectVariable : public ObjectVariableBase {
 public:
  explicit ObjectVariable(T& value) : value_(&value) {}
  const void* object() const override { return value_; }

 private:
  using Adapter = AdapterOf<T>;

  MutableTensorView get_view() const override { return Adapter::get_view(*value_); }

  bool can_resize([[maybe_unused]] const Shape& shape) const override {
    if constexpr (requires { Adapter::can_resize(*value_, shape); }) {
      return Adapter::can_resize(*value_, shape);
    } else {
      return ResizableType<T>;
    }
  }

  void resize_object([[maybe_unused]] const Shape& shape) override {
    if constexpr (ResizableType<T>) Adapter::resize(*value_, shape);
  }

  T* value_;
};

/// A temporary value to be saved.
template <class T>
class OwnedVariable final : public ObjectVariable<T> {
 public:
  explicit OwnedVariable(std::unique_ptr<T> value)
      : ObjectVariable<T>(*value), value_(std::move(value)) {}
  bool is_addressable() const override { return false; }

 private:
  std::unique_ptr<T> value_;
};

/// Memory that the user's functions locate and allocate. A null pointer counts as empty.
template <class GetSpan, class Resize>
class BufferVariable final : public ObjectVariableBase {
 public:
  BufferVariable(GetSpan get_span, Resize resize)
      : get_span_(std::move(get_span)), resize_(std::move(resize)) {}

 private:
  MutableTensorView get_view() const override {
    auto span = get_span_();
    const MutableTensorView view = make_view(span);
    return view.slice(0, 0, view.data() == nullptr ? 0 : view.shape()[0]);
  }
  bool can_resize(const Shape& /*shape*/) const override { return true; }
  void resize_object(const Shape& shape) override { resize_(static_cast<std::size_t>(shape[0])); }

  GetSpan get_span_;
  Resize resize_;
};

template <class T>
class BitVectorVariable final : public Variable {
 public:
  explicit BitVectorVariable(T& bits) : bits_(&bits) {}

  TensorSpec spec() const override {
    return {DType::boolean, {static_cast<std::int64_t>(bits_->size())}};
  }
  bool can_take(const Shape& shape) const override { return shape.rank() == 1; }
  const void* object() const override { return bits_; }

  void read(FunctionRef<void(const TensorView&)> use) const override {
    const std::string bytes(bits_->begin(), bits_->end());
    use({bytes.data(), DType::boolean, spec().shape});
  }

  void write(const Shape& shape, FunctionRef<void(const MutableTensorView&)> fill) override {
    std::string bytes(static_cast<std::size_t>(shape[0]), '\0');
    fill({bytes.data(), DType::boolean, shape});
    bits_->assign(bytes.begin(), bytes.end());
  }

 private:
  T* bits_;
};

template <Bindable T>
auto bind_variable(T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    return StringVariable(value);
  } else if constexpr (RandomState<T>) {
    return RandomVariable<T>(value);
  } else if constexpr (BitVector<T>) {
    return BitVectorVariable<T>(value);
  } else if constexpr (ViewType<T>) {
    static_assert(std::is_same_v<decltype(AdapterOf<T>::get_view(value)), MutableTensorView>,
                  "a view of const data cannot be restored into");
    return ViewVariable(AdapterOf<T>::get_view(value));
  } else {
    return ObjectVariable<T>(value);
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/state/bindings-inl.hpp"
#endif
