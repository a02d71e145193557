#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "runhook/core/bytes.hpp"
#include "runhook/session/detail/accumulator.hpp"
#include "runhook/tensor/tensor_view.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {
class MeanWindows;
class ScoreTable;
class SessionValues;
class ValueTable;
}  // namespace detail

/// The latest number or tensor that was reported under a name. The session owns it.
class Value {
 public:
  /// As it was reported.
  const std::string& name() const { return name_; }
  /// The step in which it was reported.
  std::int64_t step() const { return step_; }
  /// A tensor of rank 0 is a number too.
  bool is_number() const { return is_number_; }
  /// Whether it comes from `Step::accumulate`, so that `SessionRunValues::get_mean` may differ.
  bool is_accumulated() const { return accumulator_ && accumulator_->step == step_; }
  /// Whether it was read from a checkpoint, so that the hooks have already seen it.
  bool is_restored() const { return restored_step_ == step_; }

  /// Throws `ConfigError` for a tensor of more than one element.
  double scalar() const { return is_number_ ? number_ : get_only_element(name_, tensor_->view); }
  /// Valid until the name is reported again.
  TensorView tensor() const {
    return is_number_ ? TensorView(&number_, DType::f64, {}) : tensor_->view;
  }

 private:
  friend class detail::MeanWindows;
  friend class detail::ScoreTable;
  friend class detail::SessionValues;
  friend class detail::ValueTable;
  friend class SessionRunValues;

  static constexpr std::int64_t no_step = -1;

  struct TensorCopy {
    detail::ScratchBuffer buffer;
    TensorView view{nullptr, DType::u8, {0}};
  };

  static double get_only_element(std::string_view name, const TensorView& view);
  TensorView store_copy(const TensorView& view);

  // The members that a report accesses come first, to share a cache line.
  std::size_t name_size_ = std::string_view::npos;  // The sentinel's matches no name.
  double number_ = 0;
  std::int64_t step_ = no_step;
  std::uint64_t wake_mask_ = ~std::uint64_t{0};  // A number with all these bits set wakes hooks.
  bool is_number_ = true;
  bool was_offered_ = false;  // As a tensor or a callable, whether or not it was stored.
  bool was_feed_read_ = false;
  bool is_alias_ = false;   // Of a metric that also has its bare name. Iteration omits it.
  bool is_shared_ = false;  // Whether every rank has its accumulator.
  std::string name_;
  std::unique_ptr<detail::Accumulator> accumulator_;
  std::unique_ptr<TensorCopy> tensor_;
  std::int64_t last_fetched_step_ = no_step;
  std::int64_t restored_step_ = no_step;
  std::int64_t fed_step_ = no_step;
  std::int64_t feed_count_ = 0;
  double fed_number_ = 0;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/value-inl.hpp"
#endif
