#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <limits>

#include "runhook/tensor/finite.hpp"
#include "runhook/tensor/kernels/chunks.hpp"
#include "runhook/tensor/kernels/convert.hpp"
#include "runhook/tensor/kernels/histogram.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE const Histogram& HistogramBuilder::build_histogram(const TensorView& view) {
  histogram_.limits.clear();
  histogram_.counts.clear();
  // A finite sum proves that every value is finite, which saves a scan.
  filters_non_finite_ = false;
  compute_moments(view);
  if (!is_finite(histogram_.moments.sum)) {
    filters_non_finite_ = true;
    compute_moments(view);
  }
  if (histogram_.moments.count == 0) {
    histogram_.moments.min = histogram_.moments.max = 0;
    return histogram_;
  }
  choose_buckets();
  for_each_block(view, [&](DType dtype, std::string_view block) { count_block(dtype, block); });
  collect_buckets();
  return histogram_;
}

RUNHOOK_INLINE void HistogramBuilder::for_each_block(
    const TensorView& view, FunctionRef<void(DType, std::string_view)> visit) const {
  const DType dtype = view.dtype();
  for_each_contiguous_range(view, [&](std::string_view bytes) {
    std::array<double, block_size> doubles;
    while (!bytes.empty()) {
      const std::string_view block = bytes.substr(0, block_size * size_of(dtype));
      bytes.remove_prefix(block.size());
      const bool needs_filter = filters_non_finite_ && !are_elements_finite(dtype, block);
      if (!needs_filter && (dtype == DType::f32 || dtype == DType::f64)) {
        visit(dtype, block);
        continue;
      }
      const std::size_t count = block.size() / size_of(dtype);
      convert_to_doubles(dtype, block.data(), count, doubles.data());
      double* end = doubles.data() + count;
      if (needs_filter)
        end = std::remove_if(doubles.data(), end, [](double x) { return !is_finite(x); });
      visit(DType::f64,
            {reinterpret_cast<const char*>(doubles.data()), reinterpret_cast<const char*>(end)});
    }
  });
}

RUNHOOK_INLINE void HistogramBuilder::compute_moments(const TensorView& view) {
  histogram_.moments = {};
  for_each_block(view, [&](DType dtype, std::string_view block) {
    if (dtype == DType::f32) return run_kernel<MomentsKernel<float>>(block, &histogram_.moments);
    run_kernel<MomentsKernel<double>>(block, &histogram_.moments);
  });
}

RUNHOOK_INLINE void HistogramBuilder::choose_buckets() {
  using Limits = std::numeric_limits<double>;
  // One more key on each side, since -0 and +0 compare equal but have different keys.
  const std::int64_t low =
      std::max(compute_sort_key(histogram_.moments.min) - 1, compute_sort_key(Limits::lowest()));
  const std::int64_t high =
      std::min(compute_sort_key(histogram_.moments.max) + 1, compute_sort_key(Limits::max()));
  range_.shift = 0;
  while (range_.shift < 20 && (high - low) >> range_.shift >= 256) ++range_.shift;
  range_.first = static_cast<std::int32_t>(low >> range_.shift);
  range_.last = static_cast<std::int32_t>(high >> range_.shift);
  if (counters_.empty()) counters_ = std::vector<std::uint64_t>(max_replica_count * replica_stride);
  // For few values, clearing and summing the replicas costs more than they save.
  replica_count_ = histogram_.moments.count > block_size ? max_replica_count : 1;
  for (std::size_t replica = 0; replica < replica_count_; ++replica)
    std::fill_n(&counters_[replica * replica_stride], range_.last - range_.first + 1, 0);
}

RUNHOOK_INLINE void HistogramBuilder::count_block(DType dtype, std::string_view block) {
  std::array<std::int32_t, block_size> buckets;
  if (dtype == DType::f32) {
    run_kernel<BucketKernel<float>>(block, range_, buckets.data());
  } else {
    run_kernel<BucketKernel<double>>(block, range_, buckets.data());
  }
  const std::size_t count = block.size() / size_of(dtype);
  std::uint64_t* counters = counters_.data();
  std::size_t i = 0;
  for (; replica_count_ == max_replica_count && i + 8 <= count; i += 8) {
    // All the loads come first, since a CPU may not reorder one before an earlier store.
    std::array<std::uint64_t*, 8> targets;
#pragma GCC unroll 8
    for (std::size_t j = 0; j < 8; ++j) targets[j] = counters + buckets[i + j];
#pragma GCC unroll 8
    for (std::size_t j = 0; j < 8; ++j) ++targets[j][j % max_replica_count * replica_stride];
  }
  for (; i < count; ++i) ++counters[buckets[i]];
}

RUNHOOK_INLINE double HistogramBuilder::get_lower_limit(std::int32_t bucket) const {
  const Moments& moments = histogram_.moments;
  if (bucket <= range_.first) return moments.min;
  if (bucket > range_.last) return moments.max;
  const std::int32_t key = std::clamp(bucket << range_.shift, compute_sort_key(moments.min),
                                      compute_sort_key(moments.max));
  return std::clamp<double>(std::bit_cast<float>(flip_negative_bits(key)), moments.min,
                            moments.max);
}

RUNHOOK_INLINE void HistogramBuilder::collect_buckets() {
  std::uint64_t* const first = counters_.data();
  std::uint64_t* const last = first + (range_.last - range_.first + 1);
  for (std::size_t replica = 1; replica < replica_count_; ++replica)
    std::transform(first, last, first + replica * replica_stride, first, std::plus());
  const auto is_nonzero = [](std::uint64_t count) { return count != 0; };
  std::int32_t previous_bucket = range_.first;
  for (auto* counter = first; (counter = std::find_if(counter, last, is_nonzero)) != last;
       ++counter) {
    const std::int32_t bucket = range_.first + static_cast<std::int32_t>(counter - first);
    if (!histogram_.counts.empty() && previous_bucket + 1 < bucket)
      append_bucket(get_lower_limit(bucket), 0);
    append_bucket(get_lower_limit(bucket + 1), static_cast<double>(*counter));
    previous_bucket = bucket;
  }
  histogram_.limits.back() = histogram_.moments.max;
}

RUNHOOK_INLINE void HistogramBuilder::append_bucket(double limit, double count) {
  if (histogram_.limits.empty() || histogram_.limits.back() < limit) {
    histogram_.limits.push_back(limit);
    histogram_.counts.push_back(count);
  } else {
    histogram_.counts.back() += count;
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
