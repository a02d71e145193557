#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <runhook/checkpoint/variables.hpp>
#include <vector>

#include "dataset.hpp"

namespace fashion {

/// Values with the two running averages that Adam keeps of their gradient.
struct Parameter {
  explicit Parameter(Eigen::MatrixXf initial);
  void adam_update(const Eigen::MatrixXf& gradient, float learning_rate, std::int64_t update);

  friend void track_state(runhook::Variables& variables, Parameter& parameter) {
    variables.track("value", parameter.value);
    variables.track("mean", parameter.mean);
    variables.track("variance", parameter.variance);
  }

  Eigen::MatrixXf value;
  Eigen::ArrayXXf mean;
  Eigen::ArrayXXf variance;
};

struct Layer {
  Parameter weights;
  Parameter bias;

  friend void track_state(runhook::Variables& variables, Layer& layer) {
    variables.track("weights", layer.weights);
    variables.track("bias", layer.bias);
  }
};

struct Score {
  double loss;
  double accuracy;
};

/// A multilayer perceptron with ReLU and a softmax cross-entropy loss.
class Mlp {
 public:
  explicit Mlp(const std::vector<int>& widths);

  /// `update` counts from 1. Returns the score before it.
  Score train(const Batch& batch, float learning_rate, std::int64_t update);
  Score evaluate(const Batch& batch) const;
  /// FNV-1a over the bits of every weight and bias.
  std::uint64_t digest() const;

  std::vector<Layer> layers;

 private:
  /// The output of each layer, the last as probabilities.
  std::vector<Eigen::MatrixXf> forward(const Eigen::MatrixXf& images) const;
};

}  // namespace fashion
