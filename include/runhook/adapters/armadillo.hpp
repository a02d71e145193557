#pragma once

#include <armadillo>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "runhook/tensor/tensor_adapter.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

template <class T>
concept ArmadilloMatrix = std::is_base_of_v<arma::Mat<typename T::elem_type>, T>;

template <class T>
concept ArmadilloCube = std::is_base_of_v<arma::Cube<typename T::elem_type>, T>;

/// Such as `a * b` or `a.col(0)`.
template <class T>
concept ArmadilloExpression = arma::is_arma_type<T>::value && !ArmadilloMatrix<T>;

}  // namespace detail

/// Reports or tracks Armadillo's `Mat`, `Cube` (rows x columns x slices), and `Col` and `Row` (one
/// dimension).
template <class T>
  requires detail::ArmadilloMatrix<T> || detail::ArmadilloCube<T>
struct TensorAdapter<T> {
  /// Borrows the elements, which are in column-major order.
  static MutableTensorView get_view(T& value) {
    const auto rows = static_cast<std::int64_t>(value.n_rows);
    const auto columns = static_cast<std::int64_t>(value.n_cols);
    if constexpr (detail::ArmadilloCube<T>) {
      return detail::make_typed_view(
          value.memptr(), Shape{rows, columns, static_cast<std::int64_t>(value.n_slices)},
          Shape{1, rows, rows * columns});
    } else if constexpr (T::is_col || T::is_row) {
      return detail::make_typed_view(value.memptr(), Shape{rows * columns});
    } else {
      return detail::make_typed_view(value.memptr(), Shape{rows, columns}, Shape{1, rows});
    }
  }

  /// One of a fixed size, or that is bound to other memory, keeps its size.
  static bool can_resize(const T& value, const Shape& /*shape*/) { return value.mem_state < 2; }

  /// Discards the elements.
  static void resize(T& value, const Shape& shape) {
    const auto get_size = [&](std::size_t dimension) {
      return static_cast<arma::uword>(shape[dimension]);
    };
    if constexpr (detail::ArmadilloCube<T>) {
      value.set_size(get_size(0), get_size(1), get_size(2));
    } else if constexpr (T::is_col || T::is_row) {
      value.set_size(get_size(0));
    } else {
      value.set_size(get_size(0), get_size(1));
    }
  }
};

/// An Armadillo expression or submatrix can only be reported.
template <detail::ArmadilloExpression T>
struct TensorAdapter<T> {
  /// Evaluates `expression` into a temporary matrix.
  static void with_view(const T& expression, FunctionRef<void(const TensorView&)> use) {
    detail::with_view(arma::Mat<typename T::elem_type>(expression), use);
  }
};

}  // namespace runhook::inline RUNHOOK_ABI
