#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "runhook/core/floating_point.hpp"
#include "runhook/tensor/dtype.hpp"
#include "runhook/tensor/shape.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {
double read_element(const char* data, DType dtype, const Shape& shape, const Shape& strides,
                    const Shape& index);
}

/// Typed, strided memory that the view does not own. Strides count elements, not bytes.
template <class Byte>
class BasicTensorView {
  using Pointer = std::conditional_t<std::is_const_v<Byte>, const void*, void*>;

 public:
  /// Borrows `data`. `strides` must have the rank of `shape`.
  BasicTensorView(Pointer data, DType dtype, const Shape& shape, const Shape& strides)
      : data_(static_cast<Byte*>(data)), dtype_(dtype), shape_(shape), strides_(strides) {}

  /// Contiguous in row-major order.
  BasicTensorView(Pointer data, DType dtype, const Shape& shape)
      : BasicTensorView(data, dtype, shape, shape) {
    std::int64_t stride = 1;
    for (std::size_t d = rank(); d-- > 0; stride *= shape[d]) strides_[d] = stride;
  }

  /// Converts a `MutableTensorView` to a `TensorView`.
  template <class OtherByte>
    requires std::is_const_v<Byte>
  BasicTensorView(const BasicTensorView<OtherByte>& other)
      : BasicTensorView(other.data(), other.dtype(), other.shape(), other.strides()) {}

  /// The address of the element whose indices are all 0.
  Byte* data() const { return data_; }
  /// The element type.
  DType dtype() const { return dtype_; }
  /// The size of each dimension.
  const Shape& shape() const { return shape_; }
  /// The distance between consecutive indices of each dimension, in elements.
  const Shape& strides() const { return strides_; }
  /// The number of dimensions.
  std::size_t rank() const { return shape_.rank(); }
  /// The number of elements.
  std::int64_t size() const { return shape_.element_count(); }
  /// The size of the elements, without the gaps between them.
  std::size_t size_bytes() const { return static_cast<std::size_t>(size()) * size_of(dtype_); }

  /// Whether the elements are contiguous in row-major order.
  bool is_packed() const {
    std::int64_t stride = 1;
    for (std::size_t d = rank(); d-- > 0; stride *= shape_[d]) {
      if (shape_[d] != 1 && strides_[d] != stride) return size() == 0;
    }
    return true;
  }

  /// The element at an index such as `{row, column}`. Throws `ConfigError` if it is out of range.
  double at(const Shape& index) const {
    return detail::read_element(data_, dtype_, shape_, strides_, index);
  }

  /// The index of the element at `position` in row-major order.
  Shape index_of(std::int64_t position) const {
    Shape index = shape_;
    for (std::size_t d = rank(); d-- > 0; position /= shape_[d]) index[d] = position % shape_[d];
    return index;
  }

  /// The elements whose index along `dimension` is in [first, first + count). The range is not
  /// checked.
  BasicTensorView slice(std::size_t dimension, std::int64_t first, std::int64_t count) const {
    BasicTensorView part = *this;
    part.data_ += first * strides_[dimension] * static_cast<std::int64_t>(size_of(dtype_));
    part.shape_[dimension] = count;
    return part;
  }

 private:
  Byte* data_;
  DType dtype_;
  Shape shape_;
  Shape strides_;
};

/// A view of read-only memory. `as_matrix` maps it into Eigen.
using TensorView = BasicTensorView<const char>;
/// A view of writable memory.
using MutableTensorView = BasicTensorView<char>;

namespace detail {

/// For memory that is known to be mutable, or that will only be read.
inline MutableTensorView cast_to_mutable(const TensorView& view) {
  return {const_cast<char*>(view.data()), view.dtype(), view.shape(), view.strides()};
}

}  // namespace detail

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/tensor/tensor_view-inl.hpp"
#endif
