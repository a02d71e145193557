#pragma once

#include <Eigen/Core>
#include <cstddef>

#include "runhook/core/format.hpp"
#include "runhook/tensor/tensor_view.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Maps a view of up to two dimensions as a read-only Eigen matrix, which borrows its memory. A
/// vector becomes a column. Throws `ConfigError` for another rank or element type.
template <Number Scalar>
auto as_matrix(const TensorView& view) {
  if (view.dtype() != dtype_of<Scalar> || view.rank() > 2) {
    throw ConfigError(detail::format_message("a tensor of {} {} is not a matrix of {}",
                                             to_string(view.dtype()), to_string(view.shape()),
                                             to_string(dtype_of<Scalar>)));
  }
  const auto get_or_one = [&](const Shape& values, std::size_t dimension) {
    return dimension < view.rank() ? values[dimension] : 1;
  };
  using Stride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  return Eigen::Map<const Eigen::MatrixX<Scalar>, Eigen::Unaligned, Stride>(
      reinterpret_cast<const Scalar*>(view.data()), get_or_one(view.shape(), 0),
      get_or_one(view.shape(), 1),
      Stride(get_or_one(view.strides(), 1), get_or_one(view.strides(), 0)));
}

}  // namespace runhook::inline RUNHOOK_ABI
