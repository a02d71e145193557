#include <Eigen/Core>

#include "support/assertions.hpp"
#include "support/saver_fixture.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"

namespace warm_start_test {

class WarmStartTest : public SaverFixture {
 protected:
  WarmStartTest() {
    int head = 1;
    rh::Variables variables;
    variables.track("encoder/weights", pretrained_weights);
    variables.track("head", head);
    rh::Saver(variables).save(file_path);
  }

  void initialize_run() {
    train({.hooks = {stop_at(0)},
           .init_fn = [&] { model.weights.setOnes(); },
           .warm_start = options});
  }

  Eigen::MatrixXd pretrained_weights = Eigen::MatrixXd::Constant(2, 3, 4);
  rh::WarmStart options{.from = file_path, .rename = {{"encoder/", ""}}};
};

TEST_F(WarmStartTest, OverridesInitFn) {
  initialize_run();
  EXPECT_EQ(model.weights, pretrained_weights);
}

TEST_F(WarmStartTest, LogsVariablesByMatchResult) {
  initialize_run();
  EXPECT_THAT(log.info_lines,
              ElementsAre(HasSubstr(
                  "loaded: \"weights\"\n  missing: \"noise\", \"rng\"\n  unused: \"head\"")));
}

TEST_F(WarmStartTest, ExistingCheckpointTakesPrecedence) {
  initialize_run();
  train({.hooks = {stop_at(3)}});
  const ToyModel trained_model = model;
  train({.hooks = {stop_at(3)}, .init_fn = [] { FAIL(); }, .warm_start = options});
  EXPECT_EQ(model, trained_model);
}

TEST_F(WarmStartTest, LoadsOnlyNamesWithPrefix) {
  train({.hooks = {stop_at(3)}});
  ToyModel target;
  EXPECT_THAT(rh::warm_start(target.get_variables(), {.from = run_directory, .prefix = "w"}).loaded,
              ElementsAre("weights"));
  EXPECT_EQ(target.weights, model.weights);
  EXPECT_NE(target.rng, model.rng);
}

TEST_F(WarmStartTest, ThrowsIfNoNameMatches) {
  EXPECT_THAT(get_error_message<rh::CheckpointError>(
                  [&] { rh::warm_start(model.get_variables(), {.from = file_path}); }),
              HasSubstr("nothing matches"));
}

}  // namespace warm_start_test
