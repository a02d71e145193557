#pragma once

#include <Eigen/Core>
#include <cstddef>
#include <cstdint>
#include <runhook/session/step.hpp>
#include <runhook/tensor/eigen.hpp>
#include <utility>
#include <vector>

inline void do_nothing(runhook::Step& /*step*/) {}

/// Reports the step number as "n" and a 2-vector as "vector" on every step, and "rare" on step 3.
inline void report_step_count(runhook::Step& step) {
  step.report("n", step.global_step() + 1);
  if (step.global_step() == 2) step.report("rare", 0.125);
  step.report("vector", Eigen::Vector2d(1, 2));
}

/// Returns a step function that reports `scores[i]` as "score" on step `(i + 1) * period`.
inline auto report_scores(std::int64_t period, std::vector<double> scores) {
  return [period, values = std::move(scores)](runhook::Step& step) {
    const std::int64_t step_number = step.global_step() + 1;
    if (step_number % period == 0)
      step.report("score", values.at(static_cast<std::size_t>(step_number / period - 1)));
  };
}
