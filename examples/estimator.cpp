// A `train` function in the manner of TensorFlow's Estimator, which joins the hooks of a model and
// of its caller. Usage: estimator [DIR]

#include "estimator.hpp"

#include <fmt/format.h>

int main(int argc, char** argv) {
  double weight = 0;
  ModelSpec model;
  model.variables.track("weight", weight);
  model.train_step = [&](rh::Step& step) {
    const double error = weight - 3;
    weight -= step.fed("learning_rate", 0.0) * error;
    return error * error;
  };
  model.hooks.add(rh::FeedFnHook("learning_rate", rh::cosine_decay(0.02, 500)));

  const auto loss = train(std::move(model),
                          {.directory = argc > 1 ? argv[1] : "runs/estimator", .max_steps = 500});
  fmt::print("{}\n", loss ? fmt::format("last loss {:.6g}", *loss) : "already trained");
}
