// Saves and restores 5 GiB with one tensor over 4 GiB, and prints the memory that it takes beyond
// the tensors. Usage: huge SCRATCH_DIRECTORY

#include <fmt/format.h>
#include <sys/resource.h>

#include <runhook/runhook.hpp>

namespace rh = runhook;

namespace {

long get_peak_memory_mib() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss / 1024;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto pattern = Eigen::MatrixXf::NullaryExpr(
      33'001, 34'003,
      [](Eigen::Index i, Eigen::Index j) { return static_cast<float>((i * 7 + j * 13) % 65'521); });
  Eigen::MatrixXf square = pattern;
  Eigen::MatrixXf wide = Eigen::MatrixXf::Ones(64, 3'500'000);
  rh::Variables variables;
  variables.track("square", square);
  variables.track("wide", wide);
  const long initial_peak_mib = get_peak_memory_mib();
  const auto start_session = [&] {
    rh::MonitoredTrainingSession([](rh::Step& /*step*/) {},
                                 {.checkpoint_dir = argv[1], .variables = variables})
        .close();
  };
  start_session();
  square.setZero();
  wide.setZero();
  start_session();
  const bool is_restored = square == pattern && wide.isOnes();
  fmt::print(
      "{:.2f} GiB {}, with {} MiB of extra memory\n",
      static_cast<double>(std::filesystem::file_size(*rh::latest_checkpoint(argv[1]))) / (1 << 30),
      is_restored ? "restored" : "WRONG", get_peak_memory_mib() - initial_peak_mib);
  return is_restored ? 0 : 1;
}
