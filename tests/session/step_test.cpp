#include <cstdint>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

namespace step_test {

class StepTest : public TrainingFixture {
 protected:
  /// Trains to step 25 and saves every 10 steps. The first attempt at step 13 is `special_step`.
  rh::Outcome train_with_step_13(const std::function<void(rh::Step&)>& special_step) {
    return train(
        [&](rh::Step& step) {
          step.global_step() == 12 && step.recoveries() == 0 ? special_step(step) : model(step);
        },
        {.hooks = {stop_at(25)}, .save_checkpoint = rh::every_steps(10)});
  }
};

TEST_F(StepTest, RequestCheckpointSavesThisStep) {
  train_with_step_13([&](rh::Step& step) { step.request_checkpoint(); });
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 10, 13, 20, 25));
}

TEST_F(StepTest, SummariesWritesToSubdirectory) {
  train_with_step_13([](rh::Step& step) { step.summaries("episodes").scalar("return", 1, 13); });
  EXPECT_THAT(read_tag_steps(run_directory / "episodes")["return"], ElementsAre(13));
}

TEST_F(StepTest, EndOfInputDoesNotCountStep) {
  EXPECT_EQ(train_with_step_13([](rh::Step& step) { step.signal_end_of_input(); }),
            (rh::Outcome{rh::StopReason::end_of_input, 12}));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 10, 12));
}

TEST_F(StepTest, RequestRollbackRestoresNewestCheckpoint) {
  train_with_step_13([&](rh::Step& step) {
    step.request_rollback("loss spike");
    model.weights.setOnes();
  });
  EXPECT_THAT(log.warnings, ElementsAre("rolled back to step 10: loss spike"));
  EXPECT_EQ(model, ToyModel::train_for_steps(25));
}

TEST_F(StepTest, RollbackTakesPrecedenceOverEndOfInput) {
  train_with_step_13([&](rh::Step& step) {
    model.weights.setOnes();
    step.request_rollback();
    step.signal_end_of_input();
    throw rh::EndOfInput();
  });
  EXPECT_EQ(model, ToyModel::train_for_steps(25));
}

TEST_F(StepTest, RequestRollbackWithoutCheckpointThrows) {
  EXPECT_THROW(run_hooks([](rh::Step& step) { step.request_rollback(); }, {}), rh::AbortedError);
}

TEST_F(StepTest, RejectsRequestRollbackAfterStepHasEnded) {
  rh::Session session;
  rh::Step& step = session.begin_step();
  session.end_step();
  EXPECT_THROW(step.request_rollback(), rh::ConfigError);
  session.close();
}

}  // namespace step_test
