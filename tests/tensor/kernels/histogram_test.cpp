#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>
#include <runhook/tensor/kernels/histogram.hpp>
#include <runhook/tensor/tensor_adapter.hpp>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "support/assertions.hpp"

namespace histogram_test {

using rh::detail::Histogram;

template <class Tensor>
Histogram build_histogram(const Tensor& tensor) {
  return rh::detail::HistogramBuilder().build_histogram(rh::detail::make_view(tensor));
}

/// Checks the moments and the buckets against the sorted finite elements of `values`.
template <class T>
void expect_correct_histogram(std::span<const T> values) {
  const Histogram histogram = build_histogram(values);
  std::vector<double> sorted;
  for (const T value : values) {
    if (std::isfinite(static_cast<double>(value))) sorted.push_back(static_cast<double>(value));
  }
  std::sort(sorted.begin(), sorted.end());
  ASSERT_EQ(histogram.moments.count, sorted.size());
  if (sorted.empty()) return;
  ASSERT_EQ(histogram.moments.min, sorted.front());
  ASSERT_EQ(histogram.moments.max, sorted.back());
  const double sum_bound =
      std::max(-sorted.front(), sorted.back()) * static_cast<double>(sorted.size());
  if (std::isfinite(sum_bound)) {
    ASSERT_NEAR(histogram.moments.sum, std::accumulate(sorted.begin(), sorted.end(), 0.0),
                1e-6 * sum_bound);
  }
  if (sum_bound < 1e150) {
    const double sum_squares =
        std::inner_product(sorted.begin(), sorted.end(), sorted.begin(), 0.0);
    ASSERT_NEAR(histogram.moments.sum_squares, sum_squares, 1e-6 * sum_squares);
  }
  std::size_t cumulative_count = 0;
  for (std::size_t i = 0; i < histogram.limits.size(); ++i) {
    // A double is rounded to float before its bucket is chosen.
    const double tolerance = 1e-7 * std::abs(histogram.limits[i]) + 1e-44;
    cumulative_count += static_cast<std::size_t>(histogram.counts[i]);
    ASSERT_LE(sorted[cumulative_count - 1], histogram.limits[i] + tolerance);
    ASSERT_TRUE(cumulative_count == sorted.size() ||
                sorted[cumulative_count] >= histogram.limits[i] - tolerance);
  }
  ASSERT_EQ(cumulative_count, sorted.size());
}

TEST(HistogramTest, IsCorrectAroundBlockBoundaries) {
  std::mt19937 rng(1);
  std::normal_distribution<double> normal;
  std::vector<double> doubles(5000);
  for (double& value : doubles) value = normal(rng);
  const std::vector<float> floats(doubles.begin(), doubles.end());
  for (const std::size_t boundary : {40U, 2048U, 4096U}) {
    for (std::size_t length = boundary - 40; length < boundary + 40; ++length) {
      SCOPED_TRACE(length);
      expect_correct_histogram(std::span(floats).subspan(length % 8, length));
      expect_correct_histogram(std::span<const double>(doubles).subspan(length % 8, length));
    }
  }
}

TEST(HistogramTest, AcceptsIntegers) {
  expect_correct_histogram<int>(std::vector<int>{-5, 0, 0, 1 << 30});
}

TEST(HistogramTest, BucketWidthAdaptsToNarrowRange) {
  const Eigen::VectorXf values = Eigen::VectorXf::LinSpaced(10'000, 0.999F, 1.001F);
  EXPECT_GT(build_histogram(values).limits.size(), 60U);
}

struct EdgeCase : NamedCase {
  std::vector<double> values;
};

class HistogramEdgeCaseTest : public testing::TestWithParam<EdgeCase> {};

TEST_P(HistogramEdgeCaseTest, IsCorrect) {
  const std::vector<double>& values = GetParam().values;
  std::vector<double> repeated;  // Long enough for the vectorized loops.
  for (int i = 0; i < 50; ++i) repeated.insert(repeated.end(), values.begin(), values.end());
  expect_correct_histogram<double>(values);
  expect_correct_histogram<double>(repeated);
  expect_correct_histogram<float>(std::vector<float>(repeated.begin(), repeated.end()));
}

std::vector<EdgeCase> make_edge_cases() {
  return {
      {{"SignedZeros"}, {0.0, -0.0}},
      {{"Constant"}, {3, 3, 3}},
      {{"OnlyNan"}, {quiet_nan}},
      {{"Infinity"}, {1, infinity, 2}},
      {{"BeyondFloatRange"}, {-1e300, 0, 1e300}},
      {{"SumOverflow"}, {1e308, 1.5e308}},
      {{"Subnormals"}, {1e-320, -1e-320}},
      {{"NearFloatLimits"}, {-3e38, 1, 3e38}},
  };
}

INSTANTIATE_TEST_SUITE_P(, HistogramEdgeCaseTest, testing::ValuesIn(make_edge_cases()),
                         GetCaseName());

/// Compares the 16-byte kernels with those that are dispatched for this CPU.
class HistogramKernelTest : public testing::Test {
 protected:
  /// Returns `length` floats at an address that is not vector-aligned.
  std::string_view get_bytes(std::size_t length) const {
    return {reinterpret_cast<const char*>(values.data() + 1), length * sizeof(float)};
  }

  Eigen::VectorXf values = Eigen::VectorXf::LinSpaced(101, -50, 50);
};

TEST_F(HistogramKernelTest, MomentsAreIndependentOfVectorWidth) {
  using Kernel = rh::detail::MomentsKernel<float>;
  for (std::size_t length = 1; length < 100; ++length) {
    rh::detail::Moments expected, actual;
    Kernel::run<16>(get_bytes(length), &expected);
    rh::detail::run_kernel<Kernel>(get_bytes(length), &actual);
    ASSERT_EQ(
        std::tie(actual.count, actual.min, actual.max, actual.sum, actual.sum_squares),
        std::tie(expected.count, expected.min, expected.max, expected.sum, expected.sum_squares));
  }
}

TEST_F(HistogramKernelTest, BucketIndicesAreIndependentOfVectorWidth) {
  using Kernel = rh::detail::BucketKernel<float>;
  const rh::detail::BucketRange range{20, -1100, 1000};
  for (std::size_t length = 1; length < 100; ++length) {
    std::vector<std::int32_t> expected(length), actual(length);
    Kernel::run<16>(get_bytes(length), range, expected.data());
    rh::detail::run_kernel<Kernel>(get_bytes(length), range, actual.data());
    ASSERT_EQ(actual, expected);
  }
}

}  // namespace histogram_test
