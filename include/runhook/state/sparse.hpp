#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/state/container.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// An Eigen `SparseMatrix` or `SparseVector`.
template <class T>
concept EigenSparse = requires(T& matrix) {
  matrix.innerIndexPtr();
  matrix.startVec(0);
};

/// Stores the compressed sparse row or column arrays, and takes its size from the dimensions.
template <class T>
class SparseContainer final : public Container {
  using Index = typename T::StorageIndex;

 public:
  explicit SparseContainer(T& matrix) : matrix_(&matrix) {}

  Shape get_size() const override { return {matrix_->rows(), matrix_->cols()}; }
  bool can_resize(const Shape& /*current*/, const Shape& size) const override {
    return std::max(size[0], size[1]) <= std::numeric_limits<Index>::max() &&
           (!static_cast<bool>(T::IsVectorAtCompileTime) || get_outer_size(size) == 1);
  }

  void track_contents(Variables& contents) const override {
    Arrays arrays{.offsets = {0}, .is_compressed = matrix_->isCompressed()};
    for (Index outer = 0; outer < matrix_->outerSize(); ++outer) {
      for (typename T::InnerIterator entry(*matrix_, outer); entry; ++entry) {
        arrays.indices.push_back(static_cast<Index>(entry.index()));
        arrays.values.push_back(entry.value());
      }
      arrays.offsets.push_back(static_cast<Index>(arrays.values.size()));
    }
    arrays.for_each_array(
        [&](std::string_view name, auto& array) { track_owned(contents, name, std::move(array)); });
  }

  Commit stage_contents(const Shape& size, Variables& /*contents*/,
                        ContentLoader& loader) const override {
    const auto arrays = std::make_shared<Arrays>();
    const bool is_loaded = loader.load_now([&](Variables& variables) {
      arrays->for_each_array(
          [&](std::string_view name, auto& array) { track_value(variables, name, array); });
    });
    if (is_loaded && !arrays->is_valid(size))
      loader.reject_file("its offsets or indices are invalid");
    return [this, size, arrays] { assign_arrays(size, *arrays); };
  }

 private:
  static constexpr auto is_row_major = static_cast<bool>(T::IsRowMajor);
  static std::int64_t get_outer_size(const Shape& size) { return size[is_row_major ? 0 : 1]; }

  struct Arrays {
    std::vector<Index> offsets{};
    std::vector<Index> indices{};
    std::vector<typename T::Scalar> values{};
    bool is_compressed = true;  // Some reductions round differently otherwise.

    void for_each_array(const auto& visit) {
      visit(is_row_major ? "row_offsets" : "column_offsets", offsets);
      visit("indices", indices);
      visit("values", values);
      visit("is_compressed", is_compressed);
    }

    bool is_valid(const Shape& size) const {
      if (std::ssize(offsets) != get_outer_size(size) + 1 || offsets.front() != 0 ||
          offsets.back() != std::ssize(values) || indices.size() != values.size() ||
          !std::ranges::is_sorted(offsets))
        return false;
      // Eigen itself may leave them unsorted.
      return std::ranges::all_of(
          indices, [&](Index index) { return index >= 0 && index < size[is_row_major ? 1 : 0]; });
    }
  };

  void assign_arrays(const Shape& size, const Arrays& arrays) const {
    matrix_->resize(size[0], size[1]);
    matrix_->reserve(std::ssize(arrays.values));
    std::size_t i = 0;
    for (Index outer = 0; outer < matrix_->outerSize(); ++outer) {
      matrix_->startVec(outer);
      for (; std::cmp_less(i, arrays.offsets[static_cast<std::size_t>(outer) + 1]); ++i)
        matrix_->insertBackByOuterInnerUnordered(outer, arrays.indices[i]) = arrays.values[i];
    }
    matrix_->finalize();
    if constexpr (requires { matrix_->uncompress(); }) {
      if (!arrays.is_compressed) matrix_->uncompress();
    }
  }

  T* matrix_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
