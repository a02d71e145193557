#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "runhook/core/function_ref.hpp"
#include "runhook/tensor/kernels/histogram_kernels.hpp"
#include "runhook/tensor/tensor_view.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Counts of a tensor's finite values: `counts[i]` lie between `limits[i - 1]` and `limits[i]`.
struct Histogram {
  Moments moments;
  std::vector<double> limits;
  std::vector<double> counts;
};

/// Builds histograms whose buckets are ranges of a float's bits, so that no search or logarithm is
/// needed. Buckets are never wider than an eighth of an octave, and narrow with the data's range.
class HistogramBuilder {
 public:
  /// The result is valid until the next call.
  const Histogram& build_histogram(const TensorView& view);

 private:
  static constexpr std::size_t block_size = 2048;
  // Adjacent values often share a bucket. Separate counters avoid waiting for each other's stores.
  static constexpr std::size_t max_replica_count = 4;
  static constexpr std::size_t max_bucket_count = 4096;  // 2^32 keys, shifted by 20.
  // Not a multiple of 4 KiB, at which the CPU assumes that two addresses alias.
  static constexpr std::size_t replica_stride = max_bucket_count + 72;

  /// Visits the values as contiguous floats or doubles.
  void for_each_block(const TensorView& view,
                      FunctionRef<void(DType, std::string_view)> visit) const;
  void compute_moments(const TensorView& view);
  void choose_buckets();
  void count_block(DType dtype, std::string_view block);
  double get_lower_limit(std::int32_t bucket) const;
  /// Keeps the buckets that are not empty, and one for each gap between them.
  void collect_buckets();
  void append_bucket(double limit, double count);

  Histogram histogram_;
  std::vector<std::uint64_t> counters_;
  std::size_t replica_count_ = 1;
  BucketRange range_;
  bool filters_non_finite_ = false;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/tensor/kernels/histogram-inl.hpp"
#endif
