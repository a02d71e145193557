#include <runhook/adapters/armadillo.hpp>

#include "support/assertions.hpp"
#include "support/saver_fixture.hpp"

namespace armadillo_test {

using ArmadilloTest = SaverFixture;

TEST_F(ArmadilloTest, MatrixIsOneTensorOfItsShape) {
  arma::mat matrix{{1, 2, 3}, {4, 5, 6}};
  save_value(matrix);
  Eigen::Matrix<double, 2, 3> restored;
  restore_value(restored);
  EXPECT_EQ(restored, (Eigen::MatrixXd{{1, 2, 3}, {4, 5, 6}}));
  arma::mat transposed(3, 2);
  EXPECT_THROW(restore_value(transposed), rh::CheckpointError);
}

TEST_F(ArmadilloTest, EmptyObjectsTakeTheirShapes) {
  std::tuple<arma::fcube, arma::cx_vec, arma::urowvec> saved{
      arma::fcube(2, 3, 4, arma::fill::randu), arma::cx_vec(5, arma::fill::randu),
      arma::urowvec{7, 8}},
      restored;
  save_value(saved);
  restore_value(restored);
  EXPECT_TRUE(arma::approx_equal(std::get<0>(restored), std::get<0>(saved), "absdiff", 0));
  EXPECT_TRUE(arma::approx_equal(std::get<1>(restored), std::get<1>(saved), "absdiff", 0));
  EXPECT_EQ(std::get<2>(restored)(1), 8U);
  EXPECT_THAT(rh::CheckpointReader(file_path).find("x/0")->shape, ElementsAre(2, 3, 4));
}

TEST_F(ArmadilloTest, FixedMatrixIsNotResized) {
  arma::mat matrix(3, 3, arma::fill::ones);
  save_value(matrix);
  arma::mat22 fixed;
  EXPECT_THROW(restore_value(fixed, {.resizable = true}), rh::CheckpointError);
}

TEST_F(ArmadilloTest, ReportsExpressions) {
  const arma::mat matrix{{1, 2}, {3, 4}};
  summaries.histogram("matrix", matrix, 1);
  summaries.histogram("expression", 2 * matrix.col(1), 1);
  EXPECT_THAT(summaries.points.at(0).values, ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(summaries.points.at(1).values, ElementsAre(4, 8));
}

}  // namespace armadillo_test
