// An ensmallen iteration with callbacks for a stop, a NaN guard, a log, a summary and a save. It
// has no timer, so it reads no clock.

#include <chrono>
#include <ensmallen.hpp>
#include <print>

namespace {

struct Objective {
  static double EvaluateWithGradient(const arma::mat& x, arma::mat& /*gradient*/) { return x[0]; }
};

struct PeriodicCallback {
  template <class Optimizer, class Function, class Matrix>
  bool StepTaken(Optimizer& /*optimizer*/, Function& /*function*/, Matrix& /*x*/) {
    return ++step == next;
  }
  long next = -1;
  long step = 0;
};

struct NanGuard {
  template <class Optimizer, class Function, class Matrix>
  bool Evaluate(Optimizer& /*optimizer*/, Function& /*function*/, const Matrix& /*x*/,
                double objective) {
    return !std::isfinite(objective);
  }
};

}  // namespace

int main() {
  constexpr long steps = 2'000'000;
  double best = 1e30;
  for (int round = 0; round < 9; ++round) {
    arma::mat x(1, 1, arma::fill::ones);
    Objective objective;
    PeriodicCallback stop{steps}, log, summary, save;
    const auto start = std::chrono::steady_clock::now();
    ens::GradientDescent(0.1, 0, -1).Optimize(objective, x, stop, NanGuard(), log, summary, save);
    best = std::min(
        best,
        std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() /
            static_cast<double>(stop.step));
  }
  std::println("{:<60} {:6.3g} ns", "ensmallen: fast path", best);
}
