#include "mlp.hpp"

#include <bit>
#include <cmath>
#include <random>
#include <utility>

namespace fashion {
namespace {

Score score_of(const Eigen::MatrixXf& probabilities, const Eigen::VectorXi& labels) {
  Score total{0, 0};
  for (Eigen::Index i = 0; i < labels.size(); ++i) {
    Eigen::Index predicted = 0;
    probabilities.col(i).maxCoeff(&predicted);
    total.loss -= std::log(probabilities(labels(i), i) + 1e-30);
    total.accuracy += predicted == labels(i) ? 1 : 0;
  }
  const auto count = static_cast<double>(labels.size());
  return {total.loss / count, total.accuracy / count};
}

}  // namespace

Parameter::Parameter(Eigen::MatrixXf initial)
    : value(std::move(initial)),
      mean(Eigen::ArrayXXf::Zero(value.rows(), value.cols())),
      variance(mean) {}

void Parameter::adam_update(const Eigen::MatrixXf& gradient, float learning_rate,
                            std::int64_t update) {
  constexpr float beta1 = 0.9F;
  constexpr float beta2 = 0.999F;
  constexpr float tiny =
      1e-20F;  // Keeps the averages of idle units out of the slow denormal range.
  mean = beta1 * mean + (1 - beta1) * gradient.array() + tiny;
  variance = beta2 * variance + (1 - beta2) * gradient.array().square() + tiny;
  const auto t = static_cast<float>(update);
  const float step_size =
      learning_rate * std::sqrt(1 - std::pow(beta2, t)) / (1 - std::pow(beta1, t));
  value.array() -= step_size * mean / (variance.sqrt() + 1e-8F);
}

Mlp::Mlp(const std::vector<int>& widths) {
  std::mt19937 rng(1);
  for (std::size_t i = 1; i < widths.size(); ++i) {
    std::normal_distribution<float> he(0, std::sqrt(2 / static_cast<float>(widths[i - 1])));
    layers.push_back(
        {Parameter(Eigen::MatrixXf::NullaryExpr(widths[i], widths[i - 1], [&] { return he(rng); })),
         Parameter(Eigen::MatrixXf::Zero(widths[i], 1))});
  }
}

std::vector<Eigen::MatrixXf> Mlp::forward(const Eigen::MatrixXf& images) const {
  std::vector<Eigen::MatrixXf> outputs;
  for (const Layer& layer : layers) {
    Eigen::MatrixXf out = layer.weights.value * (outputs.empty() ? images : outputs.back());
    out.colwise() += layer.bias.value.col(0);
    if (&layer != &layers.back()) out = out.cwiseMax(0.0F);
    outputs.push_back(std::move(out));
  }
  for (auto column : outputs.back().colwise()) {
    column = (column.array() - column.maxCoeff()).max(-40.0F).exp();
    column /= column.sum();
  }
  return outputs;
}

Score Mlp::evaluate(const Batch& batch) const {
  return score_of(forward(batch.images).back(), batch.labels);
}

Score Mlp::train(const Batch& batch, float learning_rate, std::int64_t update) {
  const std::vector<Eigen::MatrixXf> outputs = forward(batch.images);
  Eigen::MatrixXf delta = outputs.back();
  for (Eigen::Index i = 0; i < batch.labels.size(); ++i) delta(batch.labels(i), i) -= 1;
  delta /= static_cast<float>(batch.labels.size());

  for (std::size_t i = layers.size(); i-- > 0;) {
    const Eigen::MatrixXf& input = i == 0 ? batch.images : outputs[i - 1];
    const Eigen::MatrixXf weight_gradient = delta * input.transpose();
    const Eigen::MatrixXf bias_gradient = delta.rowwise().sum();
    if (i > 0)
      delta = (layers[i].weights.value.transpose() * delta)
                  .cwiseProduct((input.array() > 0).cast<float>().matrix());
    layers[i].weights.adam_update(weight_gradient, learning_rate, update);
    layers[i].bias.adam_update(bias_gradient, learning_rate, update);
  }
  return score_of(outputs.back(), batch.labels);
}

std::uint64_t Mlp::digest() const {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const Layer& layer : layers) {
    for (const Parameter* parameter : {&layer.weights, &layer.bias}) {
      for (const float value : parameter->value.reshaped())
        hash = (hash ^ std::bit_cast<std::uint32_t>(value)) * 0x100000001B3;
    }
  }
  return hash;
}

}  // namespace fashion
