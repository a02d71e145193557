#include <Eigen/Core>
#include <array>
#include <locale>
#include <random>
#include <span>
#include <string>
#include <unsupported/Eigen/CXX11/Tensor>
#include <vector>

#include "support/assertions.hpp"
#include "support/saver_fixture.hpp"

namespace bindings_test {

using BindingsTest = SaverFixture;

class EigenBindingTest : public SaverFixture {
 protected:
  EigenBindingTest() { save_value(matrix.block(1, 2, 2, 3)); }

  Eigen::MatrixXd matrix = Eigen::MatrixXd::Random(5, 7);
  std::array<double, 12> buffer{};
};

TEST_F(EigenBindingTest, RestoresBlockIntoRowMajorArray) {
  Eigen::Array<double, 2, 3, Eigen::RowMajor> array;
  restore_value(array);
  EXPECT_EQ(array.matrix(), matrix.block(1, 2, 2, 3));
}

TEST_F(EigenBindingTest, RestoresBlockIntoTensor) {
  Eigen::Tensor<double, 2> tensor;
  restore_value(tensor);
  EXPECT_EQ(tensor(1, 0), matrix(2, 2));
}

TEST_F(EigenBindingTest, RestoresBlockIntoFixedSizeTensor) {
  Eigen::TensorFixedSize<double, Eigen::Sizes<2, 3>, Eigen::RowMajor> tensor;
  restore_value(tensor);
  EXPECT_EQ(tensor(1, 0), matrix(2, 2));
}

TEST_F(EigenBindingTest, RestoresBlockIntoStridedMap) {
  restore_value(Eigen::Map<Eigen::Matrix<double, 2, 3>, 0, Eigen::Stride<4, 2>>(buffer.data()));
  EXPECT_EQ(buffer[2], matrix(2, 2));
}

TEST_F(EigenBindingTest, RestoresBlockIntoTensorMap) {
  restore_value(Eigen::TensorMap<Eigen::Tensor<double, 2>>(buffer.data(), 2, 3));
  EXPECT_EQ(buffer[1], matrix(2, 2));
}

TEST_F(EigenBindingTest, RestoresRowIntoVector) {
  std::vector<double> row;
  save_value(matrix.row(3));
  restore_value(row);
  EXPECT_EQ(row.at(6), matrix(3, 6));
}

TEST_F(EigenBindingTest, RestoresRowIntoSpan) {
  save_value(matrix.row(3));
  restore_value(std::span(buffer).first(7));
  EXPECT_EQ(buffer[6], matrix(3, 6));
}

struct AffineLayer {
  Eigen::Matrix2f scale = Eigen::Matrix2f::Zero();
  std::string label;

  friend void track_state(rh::Variables& variables, AffineLayer& layer) {
    variables.track("scale", layer.scale);
    variables.track("label", layer.label);
  }
};

TEST_F(BindingsTest, ExpandsVectorOfUserTypesOnEachUse) {
  const std::string binary_label("a\0\xFF", 3);
  std::vector<AffineLayer> layers(1);
  rh::Variables variables;
  variables.track("layers", layers);
  layers.resize(20);
  layers[19] = {Eigen::Matrix2f::Identity(), binary_label};
  rh::Saver(variables).save(file_path);
  EXPECT_NE(rh::CheckpointReader(file_path).find("layers/19/scale"), nullptr);
  layers = std::vector<AffineLayer>(20);
  rh::Saver(variables).restore(file_path);
  EXPECT_TRUE(layers[19].scale.isIdentity());
  EXPECT_EQ(layers[19].label, binary_label);
}

TEST_F(BindingsTest, RandomStateIsIndependentOfGlobalLocale) {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    std::string do_grouping() const override { return "\3"; }
  };
  std::mt19937_64 rng(5), restored_rng;
  std::normal_distribution<float> normal(1.5F), restored_normal;
  normal(rng);
  const auto make_saver = [](auto& engine, auto& distribution) {
    rh::Variables variables;
    variables.track("rng", engine);
    variables.track("normal", distribution);
    return rh::Saver(variables);
  };
  const std::locale previous_locale =
      std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  make_saver(rng, normal).save(file_path);
  std::locale::global(previous_locale);
  make_saver(restored_rng, restored_normal).restore(file_path);
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(restored_normal(restored_rng), normal(rng));
}

TEST_F(BindingsTest, RejectsStateOfDifferentEngineType) {
  std::mt19937_64 saved_rng(5);
  std::minstd_rand rng;
  save_value(saved_rng);
  EXPECT_THAT(get_error_message<rh::CheckpointError>([&] { restore_value(rng); }),
              HasSubstr("type of engine"));
}

TEST_F(BindingsTest, RejectsEngineStateOfDifferentStandardLibrary) {
  std::string msvc_state = "msvc 1";
  std::minstd_rand rng;
  save_value(msvc_state);
  EXPECT_THAT(get_error_message<rh::CheckpointError>([&] { restore_value(rng); }),
              HasSubstr("\"msvc\""));
}

}  // namespace bindings_test
