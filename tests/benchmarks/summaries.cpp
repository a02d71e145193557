#include <Eigen/Core>
#include <random>
#include <runhook/summary/summary_writer.hpp>
#include <runhook/tensor/finite.hpp>

#include "loops.hpp"

namespace rh = runhook;

namespace bench {
namespace {

template <class Scalar>
Eigen::MatrixX<Scalar> make_normal_matrix(Eigen::Index rows, Eigen::Index columns = 1) {
  std::minstd_rand rng(1);
  std::normal_distribution<float> distribution;
  return Eigen::MatrixX<Scalar>::NullaryExpr(
      rows, columns, [&] { return static_cast<Scalar>(10 * distribution(rng)); });
}

template <class Tensor, class Body>
Workload make_per_value_workload(const std::string& name, const Tensor& tensor, Body body) {
  return repeat_work(name, body, static_cast<double>(tensor.size()));
}

template <class Tensor>
Workload make_eigen_baseline(const Tensor& tensor) {
  return make_per_value_workload("Eigen's allFinite", tensor,
                                 [&] { benchmark::DoNotOptimize(tensor.allFinite()); });
}

template <class Tensor>
void time_scan(const BenchmarkRunner& runner, const std::string& name, const Tensor& tensor,
               double target = 0) {
  runner.compare(make_per_value_workload("all_finite: " + name, tensor,
                                         [&] { benchmark::DoNotOptimize(rh::all_finite(tensor)); }),
                 make_eigen_baseline(tensor), target);
}

void run_summary_benchmarks(const BenchmarkRunner& runner) {
  time_scan(runner, "8,192 floats", make_normal_matrix<float>(8192), 0.125);
  if (runner.is_selected("all_finite: 64 Mi floats"))
    time_scan(runner, "64 Mi floats", make_normal_matrix<float>(64 << 20), 0.45);
  time_scan(runner, "30 floats", make_normal_matrix<float>(30));
  time_scan(runner, "50,001 doubles", make_normal_matrix<double>(50'001));
  time_scan(runner, "50,001 halves", make_normal_matrix<Eigen::half>(50'001));
  const Eigen::MatrixXf matrix = make_normal_matrix<float>(1000, 1000);
  time_scan(runner, "a 333 x 200 block", matrix.block(1, 1, 333, 200));

  rh::SummaryWriter writer(runner.scratch_directory / "summaries");
  std::int64_t step = 0;
  const auto write_scalars = [&] {
    for (int i = 0; i < 100'000; ++i) writer.scalar("train/loss", 0.5, ++step);
    writer.flush();
  };
  runner.compare({"summary: a scalar, flush included", write_scalars, 100'000},
                 make_clock_baseline(), 1.6);

  const auto time_histogram = [&](const std::string& name, const auto& tensor, double target = 0) {
    const Eigen::MatrixXf same_size = make_normal_matrix<float>(tensor.size());
    runner.compare(make_per_value_workload("histogram: each of " + name, tensor,
                                           [&] { writer.histogram("h", tensor, ++step); }),
                   make_eigen_baseline(same_size), target);
  };
  time_histogram("a million floats", matrix, 1.5);
  time_histogram("a million floats, half of them 0", matrix.cwiseMax(0.0F).eval());
  time_histogram("a million equal floats", Eigen::VectorXf::Ones(1'000'000).eval());
  time_histogram("a million doubles", make_normal_matrix<double>(1'000'000));
  time_histogram("a million halves", make_normal_matrix<Eigen::half>(1'000'000));
  time_histogram("a million integers", make_normal_matrix<int>(1'000'000));
  time_histogram("100 floats", make_normal_matrix<float>(100));
  for (const int side : {28, 999}) {
    const Eigen::MatrixXf image = make_normal_matrix<float>(side, side) / 20;
    runner.compare(
        make_per_value_workload(fmt::format("image: each pixel of {0} x {0} floats", side), image,
                                [&] { writer.image("i", image, ++step); }),
        make_eigen_baseline(image));
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return bench::run_main(argc, argv, bench::run_summary_benchmarks);
}
