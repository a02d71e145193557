#pragma once

#include <cstddef>
#include <cstdint>
#include <mdspan>

#include "runhook/tensor/tensor_adapter.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Reports or tracks a `std::mdspan` of numbers with any strided layout. It is held by value.
template <detail::TensorElement Element, class Extents, class Layout>
  requires(Layout::template mapping<Extents>::is_always_strided())
struct TensorAdapter<std::mdspan<Element, Extents, Layout>> {
  static constexpr bool is_view = true;  ///< The memory must not move while it is tracked.

  /// Borrows the elements. The view is mutable unless they are const.
  static auto get_view(const std::mdspan<Element, Extents, Layout>& span) {
    Shape shape;
    Shape strides;
    if constexpr (Extents::rank() > 0) {
      for (std::size_t d = 0; d < Extents::rank(); ++d) {
        shape.push_back(static_cast<std::int64_t>(span.extent(d)));
        strides.push_back(static_cast<std::int64_t>(span.stride(d)));
      }
    }
    return detail::make_typed_view(span.data_handle(), shape, strides);
  }
};

}  // namespace runhook::inline RUNHOOK_ABI
