#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "runhook/core/error.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The most dimensions that a tensor can have.
inline constexpr std::size_t max_rank = 16;

/// One integer for each dimension of a tensor: its sizes, its strides, or an index into it. More
/// than `max_rank` dimensions are a `ConfigError`.
class Shape {
 public:
  /// Has no dimensions: the shape of a single number.
  Shape() {
    // Without unrolling, GCC emits a string instruction that takes longer than a small scan.
#pragma GCC unroll 16
    for (std::int64_t& size : sizes_) size = 0;
  }
  ///@{
  /// Copies `sizes`, outermost dimension first.
  Shape(std::initializer_list<std::int64_t> sizes)
      : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const std::int64_t> sizes) : Shape() {
    for (const std::int64_t size : sizes) push_back(size);
  }
  ///@}

  /// The number of dimensions.
  std::size_t rank() const { return rank_; }
  ///@{
  /// `dimension` must be less than `rank()`, which is not checked.
  std::int64_t operator[](std::size_t dimension) const { return sizes_[dimension]; }
  std::int64_t& operator[](std::size_t dimension) { return sizes_[dimension]; }
  ///@}
  ///@{
  /// The range of `rank()` integers.
  const std::int64_t* begin() const { return sizes_.data(); }
  const std::int64_t* end() const { return sizes_.data() + rank_; }
  ///@}

  /// Appends an innermost dimension.
  void push_back(std::int64_t size) {
    if (rank_ == max_rank) throw_rank_error();
    sizes_[rank_++] = size;
  }

  /// The product of the sizes, which is 1 for rank 0.
  std::int64_t element_count() const {
    std::int64_t count = 1;
    for (const std::int64_t size : *this) count *= size;
    return count;
  }

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  [[noreturn]] static void throw_rank_error();

  std::array<std::int64_t, max_rank> sizes_;
  std::size_t rank_ = 0;
};

/// Such as "[2, 3]".
std::string to_string(const Shape& shape);

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/tensor/shape-inl.hpp"
#endif
