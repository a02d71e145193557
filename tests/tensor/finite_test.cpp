#include <Eigen/Core>
#include <runhook/tensor/eigen.hpp>
#include <runhook/tensor/finite.hpp>
#include <vector>

#include "support/assertions.hpp"

namespace finite_test {

class AllFiniteTest : public testing::Test {
 protected:
  AllFiniteTest() { matrix(250, 150) = quiet_nan; }

  Eigen::MatrixXd matrix = Eigen::MatrixXd::Zero(300, 200);
};

TEST_F(AllFiniteTest, ScansOnlyElementsOfBlock) {
  EXPECT_TRUE(rh::all_finite(matrix.topRows(250)));
  EXPECT_FALSE(rh::all_finite(matrix.topRows(251)));
}

TEST_F(AllFiniteTest, ScansOnlyElementsOfStridedRow) {
  EXPECT_TRUE(rh::all_finite(matrix.row(249)));
  EXPECT_FALSE(rh::all_finite(matrix.row(250)));
}

TEST_F(AllFiniteTest, EvaluatesExpression) {
  EXPECT_FALSE(rh::all_finite(matrix.topRows(3) / 0.0));
}

TEST_F(AllFiniteTest, IntegersAreAlwaysFinite) {
  EXPECT_TRUE(rh::all_finite(std::vector<int>{-1}));
}

}  // namespace finite_test
