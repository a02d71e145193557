#include <Eigen/Core>
#include <array>
#include <cstddef>
#include <limits>
#include <runhook/tensor/finite.hpp>
#include <runhook/tensor/kernels/finite_scan.hpp>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "support/assertions.hpp"

namespace finite_scan_test {

using rh::detail::FiniteScan;

/// Returns how many of the dispatched kernel and the 16-byte kernel report `values` as finite.
template <class T>
int count_finite_results(std::span<T> values) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  return int{rh::all_finite(values)} +
         int{FiniteScan::run<16>(bytes, FiniteScan::get_exponent_mask(rh::dtype_of<T>))};
}

template <class T>
class FiniteScanTest : public testing::Test {};

using ElementTypes = testing::Types<Eigen::half, Eigen::bfloat16, float, double>;
TYPED_TEST_SUITE(FiniteScanTest, ElementTypes, );

TYPED_TEST(FiniteScanTest, DetectsNonFiniteValueAtEveryIndex) {
  using Limits = std::numeric_limits<TypeParam>;
  std::vector<TypeParam> buffer(160, static_cast<TypeParam>(Limits::max()));
  const std::array non_finite_values{Limits::quiet_NaN(), Limits::infinity(),
                                     static_cast<TypeParam>(-Limits::infinity())};
  for (std::size_t offset = 0; offset < 16; offset += offset < 4 ? 1 : 5) {
    for (std::size_t length = 0; length < 140; ++length) {
      const std::span<TypeParam> values(&buffer[offset], length);
      ASSERT_EQ(count_finite_results(values), 2);
      for (std::size_t i = 0; i < length; ++i) {
        const TypeParam original = std::exchange(values[i], non_finite_values[(i + length) % 3]);
        ASSERT_EQ(count_finite_results(values), 0) << i << " of " << length;
        // The kernels must not read the adjacent element on either side.
        ASSERT_EQ(
            count_finite_results(values.first(i)) + count_finite_results(values.subspan(i + 1)), 4);
        values[i] = original;
      }
    }
  }
}

}  // namespace finite_scan_test
