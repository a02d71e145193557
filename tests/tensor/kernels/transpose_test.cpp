#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <runhook/tensor/kernels/copy.hpp>
#include <runhook/tensor/kernels/transpose.hpp>
#include <vector>

#include "support/assertions.hpp"

namespace transpose_test {

template <class Word>
class TransposeTest : public testing::Test {
 protected:
  /// Copies column-major matrices with `column_stride` to row-major order, for sizes around each
  /// tile size, and compares the results with an element-wise copy.
  static void expect_match_with_reference(std::int64_t column_stride) {
    constexpr std::array sizes{1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 139};
    std::mt19937_64 rng(1);
    std::vector<Word> buffer(static_cast<std::size_t>(140 * column_stride + 3));
    for (Word& word : buffer) word = static_cast<Word>(rng());
    for (const std::int64_t row_count : sizes) {
      for (const std::int64_t column_count : sizes) {
        const Word* source = &buffer[static_cast<std::size_t>(row_count + column_count) % 4];
        std::vector<Word> actual(static_cast<std::size_t>(row_count * column_count)), expected;
        rh::detail::copy_tensor(
            {source, rh::dtype_of<Word>, {row_count, column_count}, {1, column_stride}},
            {actual.data(), rh::dtype_of<Word>, {row_count, column_count}});
        for (std::int64_t i = 0; i < row_count * column_count; ++i)
          expected.push_back(source[i / column_count + i % column_count * column_stride]);
        ASSERT_EQ(actual, expected) << row_count << " x " << column_count;
      }
    }
  }
};

using WordTypes = testing::Types<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>;
TYPED_TEST_SUITE(TransposeTest, WordTypes, );

TYPED_TEST(TransposeTest, MatchesReferenceWithOddStride) { this->expect_match_with_reference(141); }

TYPED_TEST(TransposeTest, MatchesReferenceWithPowerOfTwoStride) {
  this->expect_match_with_reference(2048);
}

}  // namespace transpose_test
