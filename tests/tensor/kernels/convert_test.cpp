#include <Eigen/Core>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <runhook/tensor/kernels/convert.hpp>
#include <runhook/tensor/tensor_view.hpp>
#include <vector>

#include "support/assertions.hpp"

namespace convert_test {

std::vector<std::uint16_t> make_all_bit_patterns() {
  std::vector<std::uint16_t> bit_patterns(1 << 16);
  std::iota(bit_patterns.begin(), bit_patterns.end(), std::uint16_t{0});
  return bit_patterns;
}

double widen_half(std::uint16_t bits) { return rh::TensorView(&bits, rh::DType::f16, {}).at({}); }

TEST(ConvertTest, WidensEveryHalfLikeEigen) {
  for (const std::uint16_t bits : make_all_bit_patterns()) {
    const auto expected = static_cast<float>(std::bit_cast<Eigen::half>(bits));
    const double actual = widen_half(bits);
    ASSERT_TRUE(std::isnan(actual) ? std::isnan(expected) : actual == expected) << bits;
  }
}

TEST(ConvertTest, BatchWideningMatchesSingleElementWidening) {
  const std::vector<std::uint16_t> bit_patterns = make_all_bit_patterns();
  std::vector<double> batch(bit_patterns.size());
  rh::detail::convert_to_doubles(rh::DType::f16, reinterpret_cast<const char*>(bit_patterns.data()),
                                 bit_patterns.size(), batch.data());
  for (const std::uint16_t bits : bit_patterns)
    ASSERT_EQ(std::bit_cast<std::uint64_t>(batch[bits]),
              std::bit_cast<std::uint64_t>(widen_half(bits)))
        << bits;
}

void expect_rounding_to_nearest(rh::DType dtype, int infinity) {
  const auto widen = [&](int code) {
    const auto bits = static_cast<std::uint16_t>(code);
    return rh::TensorView(&bits, dtype, {}).at({});
  };
  const auto narrow = [&](double value) {
    std::uint16_t bits = 0;
    rh::detail::convert_elements(rh::DType::f64, reinterpret_cast<const char*>(&value), 1, dtype,
                                 reinterpret_cast<char*>(&bits));
    return int{bits};
  };
  for (int code = 0; code < infinity; ++code) {
    const double gap =
        code + 1 < infinity ? widen(code + 1) - widen(code) : widen(code) - widen(code - 1);
    const double midpoint = widen(code) + gap / 2;
    ASSERT_EQ(narrow(-widen(code)), code | 0x8000);
    ASSERT_EQ(narrow(std::nextafter(midpoint, 0.0)), code);
    ASSERT_EQ(narrow(midpoint), code + code % 2);
    ASSERT_EQ(narrow(std::nextafter(midpoint, 2 * midpoint)), code + 1);
  }
  EXPECT_EQ(narrow(1e-300), 0);
  EXPECT_EQ(narrow(1e300), infinity);
  EXPECT_EQ(narrow(widen(infinity)), infinity);
  EXPECT_TRUE(std::isnan(widen(narrow(widen(infinity + 1)))));
}

TEST(ConvertTest, NarrowsToTheNearestHalfWithTiesToEven) {
  expect_rounding_to_nearest(rh::DType::f16, 0x7C00);
  expect_rounding_to_nearest(rh::DType::bf16, 0x7F80);
}

}  // namespace convert_test
