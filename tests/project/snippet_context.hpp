#pragma once

// Declarations that the snippets in the manual use.

#include <fmt/format.h>

#include <Eigen/Core>
#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <numeric>
#include <random>
#include <runhook/adapters/cuda.hpp>
#include <runhook/runhook.hpp>

namespace rh = runhook;
using namespace std::chrono_literals;

struct Model {
  double train_batch();
};

extern rh::Variables variables;
extern Eigen::MatrixXf weights;
extern std::map<std::string, Eigen::VectorXf> moments;
extern float* device_weights;
void train_step(rh::Step& step);
double accuracy();
