#include <fmt/format.h>

#include <Eigen/Core>

int main() {
  const Eigen::VectorXd weights = Eigen::VectorXd::Ones(8);
  fmt::print("{}\n", weights.sum());
}
