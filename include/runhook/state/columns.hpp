#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "runhook/state/sequence.hpp"
#include "runhook/state/tracked_item.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// One field of every element of a sequence, as a tensor whose first dimension is the index.
class ColumnVariable final : public Variable {
 public:
  /// `field` is a view into `element`. The column has the first `count` elements, which must exist
  /// when it is read or written.
  ColumnVariable(std::shared_ptr<Container> sequence, std::size_t count, const void* element,
                 const TensorView& field);

  /// Whether `field` is part of an element, and has a stride in a sequence of such.
  static bool is_field_of(const void* element, std::size_t element_size, const TensorView& field);

  RUNHOOK_INLINE TensorSpec spec() const override;
  bool is_addressable() const override { return sequence_->is_contiguous(); }
  RUNHOOK_INLINE void read(FunctionRef<void(const TensorView&)> use) const override;
  RUNHOOK_INLINE void write(const Shape& shape,
                            FunctionRef<void(const MutableTensorView&)> fill) override;
  RUNHOOK_INLINE void read_chunks(FunctionRef<void(const TensorView&)> use) const override;
  RUNHOOK_INLINE void write_chunks(const Shape& shape,
                                   FunctionRef<void(const MutableTensorView&)> fill) override;

 private:
  enum class Direction { gather, scatter };

  /// Passes the column through a buffer of `chunk_rows` rows.
  void transfer_rows(Direction direction, std::size_t chunk_rows,
                     FunctionRef<void(const MutableTensorView&)> visit) const;
  std::size_t get_row_count() const { return static_cast<std::size_t>(spec_.shape[0]); }
  std::size_t get_row_size() const { return piece_offsets_.size() * piece_size_; }

  std::shared_ptr<Container> owner_;
  const Sequence* sequence_;
  TensorSpec spec_;
  Shape strides_;
  // A row is these pieces of an element, in order. There is one unless the field is strided.
  std::vector<std::ptrdiff_t> piece_offsets_;
  std::size_t piece_size_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/state/columns-inl.hpp"
#endif
