#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <type_traits>

#include "runhook/core/function_ref.hpp"
#include "runhook/tensor/tensor_view.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Specialize this to report, guard, summarize and track another library's tensors. It is declared
/// in `<runhook/tensor/tensor_adapter.hpp>`.
///
///     static MutableTensorView get_view(T& value);
///     // If its shape can change:
///     static void resize(T& value, const Shape& shape);
///     // If it cannot take every shape of its rank:
///     static bool can_resize(const T& value, const Shape& shape);
///     // If it does not own its elements, and so is tracked by value:
///     static constexpr bool is_view = true;
///
///     // Instead of those, if it is only reported. The view need only be valid during the call.
///     static void with_view(const T& value, FunctionRef<void(const TensorView&)> use);
template <class T>
struct TensorAdapter;

namespace detail {

template <class T>
concept ComplexNumber = requires(T& number) {
  { number.imag() } -> std::same_as<typename T::value_type>;
  requires Number<typename T::value_type> && sizeof(T) == 2 * sizeof(typename T::value_type);
};

template <class T>
concept DurationNumber = requires {
  typename T::period;
  requires Number<typename T::rep> && sizeof(T) == sizeof(typename T::rep);
};

/// A duration is viewed as its count, and a complex number as a last dimension of size 2.
template <class T>
concept TensorElement = Number<T> || ComplexNumber<T> || DurationNumber<T>;

template <class T>
concept EigenDense = requires {
  T::IsVectorAtCompileTime;
  typename T::PlainMatrix;
} && TensorElement<typename T::Scalar>;

inline constexpr unsigned eigen_direct_access_bit = 0x40;

/// A matrix, array, map or block, as opposed to an unevaluated expression.
template <class T>
concept EigenDirectAccess =
    EigenDense<T> && ((static_cast<unsigned>(T::Flags) & eigen_direct_access_bit) != 0);

template <class T>
concept EigenTensor = requires(T& tensor) {
  T::NumIndices;
  T::Layout;
  tensor.data();
} && TensorElement<typename T::Scalar>;

/// `std::valarray`, which has no `data`.
template <class T>
concept ValueArray =
    requires(T& array) { array.cshift(0); } && TensorElement<typename T::value_type>;

template <class T>
concept NumberRange = ValueArray<T> || (!EigenDense<T> && !EigenTensor<T> && requires(T& range) {
                        std::size(range);
                        std::begin(range);
                        requires TensorElement<std::remove_pointer_t<decltype(std::data(range))>>;
                      });

/// A type whose elements can be viewed in place.
template <class T>
concept Viewable = TensorElement<T> || EigenDirectAccess<T> || EigenTensor<T> || NumberRange<T>;

/// `layout` is a shape, and optionally its strides.
template <class Element, class... Layout>
auto make_typed_view(Element* data, const Layout&... layout) {
  using View = std::conditional_t<std::is_const_v<Element>, TensorView, MutableTensorView>;
  if constexpr (DurationNumber<Element>) {
    return View(data, dtype_of<typename Element::rep>, layout...);
  } else if constexpr (ComplexNumber<Element>) {
    const View whole(data, dtype_of<typename Element::value_type>, layout...);
    Shape shape = whole.shape();
    Shape strides;
    for (const std::int64_t stride : whole.strides()) strides.push_back(2 * stride);
    shape.push_back(2);
    strides.push_back(1);
    return View(data, whole.dtype(), shape, strides);
  } else {
    return View(data, dtype_of<Element>, layout...);
  }
}

/// A view of `value`, mutable if its elements are.
template <Viewable T>
auto make_view(T& value) {
  if constexpr (TensorElement<T>) {
    return make_typed_view(&value, Shape{});
  } else if constexpr (ValueArray<T>) {
    return make_typed_view(value.size() > 0 ? &value[0] : nullptr,
                           Shape{static_cast<std::int64_t>(value.size())});
  } else if constexpr (NumberRange<T>) {
    return make_typed_view(std::data(value), Shape{static_cast<std::int64_t>(std::size(value))});
  } else if constexpr (EigenTensor<T>) {
    Shape shape;
    for (unsigned d = 0; d != static_cast<unsigned>(T::NumIndices); ++d)
      shape.push_back(value.dimensions()[d]);
    if (static_cast<int>(T::Layout) != 0) return make_typed_view(value.data(), shape);
    Shape strides;
    std::int64_t stride = 1;
    for (const std::int64_t size : shape) {
      strides.push_back(stride);
      stride *= size;
    }
    return make_typed_view(value.data(), shape, strides);
  } else if constexpr (static_cast<bool>(T::IsVectorAtCompileTime)) {
    return make_typed_view(value.data(), Shape{value.size()}, Shape{value.innerStride()});
  } else {
    return make_typed_view(value.data(), Shape{value.rows(), value.cols()},
                           Shape{value.rowStride(), value.colStride()});
  }
}

template <class T>
concept DynamicEigenMatrix =
    EigenDirectAccess<T> && std::is_base_of_v<typename T::PlainObject, T> &&
    (T::SizeAtCompileTime < 0);

/// The adapter of numbers, Eigen's dense types and contiguous ranges.
template <class T>
struct BuiltInAdapter {
  static constexpr bool is_view =
      (EigenDirectAccess<T> && !requires {
        requires std::is_base_of_v<typename T::PlainObject, T>;
      }) || ((EigenTensor<T> || NumberRange<T>) && requires(const T& value) {
        requires !std::is_const_v<std::remove_pointer_t<decltype(value.data())>>;
      }) || requires(T& value) {
        requires std::is_const_v<std::remove_pointer_t<decltype(value.data())>>;
      };

  static auto get_view(T& value) { return make_view(value); }
  static void with_view(const T& value, FunctionRef<void(const TensorView&)> use) {
    use(make_view(value));
  }

  static bool can_resize(const T& /*value*/, const Shape& shape)
    requires DynamicEigenMatrix<T>
  {
    const auto is_allowed = [](std::int64_t size, int fixed_size, int max_size) {
      return (fixed_size < 0 || size == fixed_size) && (max_size < 0 || size <= max_size);
    };
    if (T::IsVectorAtCompileTime)
      return is_allowed(shape[0], T::SizeAtCompileTime, T::MaxSizeAtCompileTime);
    return is_allowed(shape[0], T::RowsAtCompileTime, T::MaxRowsAtCompileTime) &&
           is_allowed(shape[1], T::ColsAtCompileTime, T::MaxColsAtCompileTime);
  }

  static void resize(T& value, const Shape& shape)
    requires DynamicEigenMatrix<T> || (NumberRange<T> && requires { value.resize(0); }) ||
             (EigenTensor<T> && requires { value.resize(value.dimensions()); })
  {
    if constexpr (NumberRange<T>) {
      value.resize(static_cast<std::size_t>(shape[0]));
    } else if constexpr (EigenTensor<T>) {
      auto dimensions = value.dimensions();
      for (unsigned d = 0; d != static_cast<unsigned>(T::NumIndices); ++d)
        dimensions[d] = static_cast<typename T::Index>(shape[d]);
      value.resize(dimensions);
    } else if constexpr (static_cast<bool>(T::IsVectorAtCompileTime)) {
      value.resize(shape[0]);
    } else {
      value.resize(shape[0], shape[1]);
    }
  }
};

template <class T>
concept HasViewAdapter = requires(T& value) { TensorAdapter<T>::get_view(value); };

/// A contiguous range can be tracked even if the user's adapter only reports it.
template <class T>
using AdapterOf =
    std::conditional_t<Viewable<T> && !HasViewAdapter<T>, BuiltInAdapter<T>, TensorAdapter<T>>;

}  // namespace detail

// The adapters of the types that `TensorLike` lists.
/// @cond INTERNAL
template <detail::Viewable T>
struct TensorAdapter<T> : detail::BuiltInAdapter<T> {};

template <class T>
  requires(detail::EigenDense<T> && !detail::Viewable<T>)
struct TensorAdapter<T> {
  static void with_view(const T& expression, FunctionRef<void(const TensorView&)> use) {
    const typename T::PlainObject result = expression;
    use(detail::make_view(result));
  }
};

template <class Byte>
struct TensorAdapter<BasicTensorView<Byte>> {
  static constexpr bool is_view = true;
  static BasicTensorView<Byte> get_view(const BasicTensorView<Byte>& view) { return view; }
  static void with_view(const TensorView& view, FunctionRef<void(const TensorView&)> use) {
    use(view);
  }
};
/// @endcond

/// A number, an Eigen matrix, array, expression or `Tensor`, a contiguous range of numbers, a
/// `TensorView`, or a type with a `TensorAdapter`.
template <class T>
concept TensorLike = requires { &TensorAdapter<T>::with_view; } || detail::HasViewAdapter<T>;

namespace detail {

template <TensorLike T>
void with_view(const T& value, FunctionRef<void(const TensorView&)> use) {
  if constexpr (requires { TensorAdapter<T>::with_view(value, use); }) {
    TensorAdapter<T>::with_view(value, use);
  } else {
    use(TensorAdapter<T>::get_view(const_cast<T&>(value)));  // It is only read.
  }
}

}  // namespace detail

}  // namespace runhook::inline RUNHOOK_ABI
