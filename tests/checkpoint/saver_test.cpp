#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "support/assertions.hpp"
#include "support/files.hpp"
#include "support/saver_fixture.hpp"

namespace saver_test {

using SaverTest = SaverFixture;

/// Fills `bytes` with random data and returns a view of it with `shape`, a random dimension order
/// and random padding between dimensions.
rh::MutableTensorView make_random_view(std::mt19937& rng, rh::DType dtype, const rh::Shape& shape,
                                       std::vector<char>& bytes) {
  std::vector<std::size_t> dimension_order(shape.rank());
  std::iota(dimension_order.begin(), dimension_order.end(), 0);
  std::shuffle(dimension_order.begin(), dimension_order.end(), rng);
  rh::Shape strides = shape;
  std::int64_t stride = rng() % 5 == 0 ? 2 : 1;
  for (const std::size_t dimension : dimension_order) {
    strides[dimension] = stride;
    stride *= shape[dimension] + (rng() % 3 == 0 ? 1 : 0);
  }
  bytes.resize(static_cast<std::size_t>(stride) * size_of(dtype) + 1);
  for (char& byte : bytes)
    byte = static_cast<char>(dtype == rh::DType::boolean ? rng() % 2 : rng());
  return {bytes.data(), dtype, shape, strides};
}

std::string get_row_major_bytes(const rh::TensorView& view) {
  std::string bytes;
  for (std::int64_t i = 0; i < view.size(); ++i) {
    const rh::Shape index = view.index_of(i);
    const auto offset =
        std::inner_product(index.begin(), index.end(), view.strides().begin(), std::int64_t{0});
    bytes.append(view.data() + static_cast<std::size_t>(offset) * size_of(view.dtype()),
                 size_of(view.dtype()));
  }
  return bytes;
}

TEST_F(SaverTest, RoundTripsEveryDataTypeBetweenRandomLayouts) {
  constexpr int dtype_count = 13;
  const std::array<rh::Shape, 4> large_shapes{{{301, 290}, {3, 40'001}, {40'001, 3}, {35, 33, 70}}};
  std::mt19937 rng(1);
  for (int trial = 0; trial < 260; ++trial) {
    const auto dtype = static_cast<rh::DType>(trial % dtype_count);
    rh::Shape shape;
    for (auto rank = rng() % 5; rank > 0; --rank)
      shape.push_back(static_cast<std::int64_t>(rng() % 10));
    if (trial % 64 == 12) shape = large_shapes[static_cast<std::size_t>(trial / 64)];
    std::vector<char> source_bytes, target_bytes;
    rh::MutableTensorView source = make_random_view(rng, dtype, shape, source_bytes);
    rh::MutableTensorView target = make_random_view(rng, dtype, shape, target_bytes);
    save_value(source);
    restore_value(target);
    const std::string expected = get_row_major_bytes(source);
    ASSERT_TRUE(read_file(file_path).ends_with(expected)) << trial;
    ASSERT_TRUE(get_row_major_bytes(target) == expected) << trial;
  }
}

class SaverShapeTest : public SaverFixture {
 protected:
  SaverShapeTest() { save_value(saved_matrix); }

  Eigen::MatrixXf saved_matrix = Eigen::MatrixXf::Random(2, 3);
};

TEST_F(SaverShapeTest, ResizesEmptyVariable) {
  Eigen::MatrixXf matrix;
  restore_value(matrix);
  EXPECT_EQ(matrix, saved_matrix);
}

TEST_F(SaverShapeTest, RejectsShapeMismatch) {
  Eigen::MatrixXf matrix(1, 1);
  EXPECT_THROW(restore_value(matrix), rh::CheckpointError);
}

TEST_F(SaverShapeTest, ResizesResizableVariable) {
  Eigen::MatrixXf matrix(1, 1);
  restore_value(matrix, {.resizable = true});
  EXPECT_EQ(matrix, saved_matrix);
}

TEST_F(SaverShapeTest, RejectsMismatchInFixedDimension) {
  Eigen::Matrix<float, 4, Eigen::Dynamic> matrix;
  EXPECT_THROW(restore_value(matrix, {.resizable = true}), rh::CheckpointError);
}

class SaverConversionTest : public SaverFixture {
 protected:
  std::vector<Eigen::half> half_values{Eigen::half(1.5F), Eigen::half(-300)};
  std::int32_t int32_value = -7;
};

TEST_F(SaverConversionTest, WidensHalfToDouble) {
  std::vector<double> double_values;
  save_value(half_values);
  restore_value(double_values);
  EXPECT_THAT(double_values, ElementsAre(1.5, -300));
}

TEST_F(SaverConversionTest, LossyConversionErrorNamesConvertOption) {
  std::vector<Eigen::bfloat16> bfloat16_values;
  save_value(half_values);
  EXPECT_THAT(get_error_message<rh::CheckpointError>([&] { restore_value(bfloat16_values); }),
              HasSubstr(".convert"));
}

TEST_F(SaverConversionTest, ConvertOptionNarrowsWithSaturation) {
  std::vector<std::int8_t> int8_values;
  save_value(half_values);
  restore_value(int8_values, {}, {.convert = true});
  EXPECT_THAT(int8_values, ElementsAre(1, -128));
}

TEST_F(SaverConversionTest, WidensInt32ToInt64) {
  std::int64_t int64_value = 0;
  save_value(int32_value);
  restore_value(int64_value);
  EXPECT_EQ(int64_value, -7);
}

TEST_F(SaverConversionTest, RejectsSignedToUnsigned) {
  std::uint64_t uint64_value = 0;
  save_value(int32_value);
  EXPECT_THROW(restore_value(uint64_value), rh::CheckpointError);
}

TEST_F(SaverConversionTest, RejectsInt32ToFloat) {
  float float_value = 0;
  save_value(int32_value);
  EXPECT_THROW(restore_value(float_value), rh::CheckpointError);
}

}  // namespace saver_test
