#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <random>
#include <runhook/checkpoint/variables.hpp>
#include <runhook/session/step.hpp>
#include <runhook/tensor/eigen.hpp>

/// A small stochastic model whose state depends on every previous step.
struct ToyModel {
  Eigen::MatrixXd weights = Eigen::MatrixXd::Zero(2, 3);
  std::minstd_rand rng{7};
  std::normal_distribution<double> noise;

  runhook::Variables get_variables() {
    runhook::Variables variables;
    variables.track("weights", weights);
    variables.track("rng", rng);
    variables.track("noise", noise);
    return variables;
  }

  /// Reports "loss" on every step, and "rare" on steps 7, 37, 67 and so on.
  void operator()(runhook::Step& step) {
    const std::int64_t step_number = step.global_step() + 1;
    update_weights(step_number, step.fed("learning_rate", 1.0));
    step.report("loss", weights.squaredNorm());
    if (step_number % 30 == 7) step.report("rare", step_number);
  }

  /// Returns the state after `step_count` updates with a learning rate of 1, without a session.
  static ToyModel train_for_steps(std::int64_t step_count) {
    ToyModel model;
    for (std::int64_t step_number = 1; step_number <= step_count; ++step_number)
      model.update_weights(step_number, 1.0);
    return model;
  }

  void update_weights(std::int64_t step_number, double learning_rate) {
    weights *= 0.9;
    weights(step_number % 2, step_number % 3) += learning_rate * noise(rng);
  }

  friend bool operator==(const ToyModel& left, const ToyModel& right) {
    return left.weights == right.weights && left.rng == right.rng;
  }
};
