// Tests the Estimator-style wrapper in the examples.

#include <optional>
#include <utility>

#include "../../examples/estimator.hpp"
#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/training_fixture.hpp"

namespace estimator_test {

class EstimatorTest : public TrainingFixture {
 protected:
  /// Calls the example's `train` in `run_directory`, and returns the last loss.
  std::optional<double> train_estimator(TrainConfig config) {
    ModelSpec spec{.train_step = [&](rh::Step& /*step*/) { return ++weight; },
                   .hooks = {rh::FinalOpsHook([&] { ++end_count; })},
                   .chief_only_hooks = {rh::FinalOpsHook([&] { ++chief_end_count; })}};
    spec.variables.track("weight", weight);
    config.directory = run_directory;
    config.log = log.make_sink();
    return ::train(std::move(spec), std::move(config));
  }

  double weight = 0;
  int end_count = 0;
  int chief_end_count = 0;
};

TEST_F(EstimatorTest, ReturnsLastLoss) { EXPECT_EQ(train_estimator({.max_steps = 200}), 200); }

TEST_F(EstimatorTest, AddsLoggingHook) {
  train_estimator({.max_steps = 200, .max_to_keep = 1});
  EXPECT_THAT(log.info_lines,
              ElementsAre("step 1: loss = 1", "step 100: loss = 50.5", "step 200: loss = 150.5"));
}

TEST_F(EstimatorTest, AddsDefaultSaver) {
  train_estimator({.max_steps = 200, .max_to_keep = 1});
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(200));
}

TEST_F(EstimatorTest, CustomSaverReplacesDefault) {
  train_estimator({.max_steps = 200, .max_to_keep = 1});
  EXPECT_EQ(train_estimator({.max_steps = 220,
                             .hooks = {rh::CheckpointSaverHook({.when = rh::every_steps(10)})},
                             .max_to_keep = 1}),
            220);
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(200, 210, 220));
}

TEST_F(EstimatorTest, ReturnsNulloptIfNoStepRemains) {
  train_estimator({.max_steps = 220});
  EXPECT_EQ(train_estimator({.max_steps = 220, .is_chief = false}), std::nullopt);
}

TEST_F(EstimatorTest, WorkerSkipsChiefOnlyHooks) {
  train_estimator({.max_steps = 200});
  train_estimator({.max_steps = 220, .hooks = {rh::CheckpointSaverHook()}});
  train_estimator({.max_steps = 220, .is_chief = false});
  EXPECT_EQ(end_count, 3);
  EXPECT_EQ(chief_end_count, 2);
}

}  // namespace estimator_test
