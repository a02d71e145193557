#include <csignal>
#include <cstdint>
#include <functional>

#include "support/assertions.hpp"
#include "support/event_files.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

namespace stop_on_signal_hook_test {

class StopOnSignalHookTest : public TrainingFixture {
 protected:
  void SetUp() override { previous_handler_ = std::signal(SIGTERM, SIG_IGN); }

  /// Every test must end with the handler that `SetUp` installed.
  void TearDown() override { EXPECT_EQ(std::signal(SIGTERM, previous_handler_), SIG_IGN); }

  /// Returns a hook that raises SIGTERM during each save after step 0.
  static BeforeCheckpointHook raise_during_save() {
    return BeforeCheckpointHook(
        [](std::int64_t step) { ASSERT_TRUE(step == 0 || std::raise(SIGTERM) == 0); });
  }

  /// Raises SIGTERM during step 3, and again during the final save.
  rh::Outcome train_until_signal() {
    rh::StopOnSignalHook hook;
    const auto step_fn = [&](rh::Step& step) {
      EXPECT_FALSE(hook.signalled());
      ASSERT_TRUE(step.global_step() != 2 || (std::raise(SIGTERM) == 0 && hook.signalled()));
      model(step);
    };
    return train(step_fn, {.hooks = {std::ref(hook), raise_during_save()}});
  }

 private:
  void (*previous_handler_)(int) = SIG_DFL;
};

TEST_F(StopOnSignalHookTest, SignalDuringStepStopsAfterThatStep) {
  const rh::Outcome outcome = train_until_signal();
  EXPECT_EQ(outcome, (rh::Outcome{rh::StopReason::preempted, 3}));
  EXPECT_EQ(outcome.exit_code(), 75);
  EXPECT_THAT(read_tag_steps(run_directory)["loss"], ElementsAre(1, 3));
}

TEST_F(StopOnSignalHookTest, SignalDuringSaveStopsAfterNextStep) {
  train_until_signal();
  EXPECT_EQ(train({.hooks = {rh::StopOnSignalHook(), raise_during_save()},
                   .save_checkpoint = rh::every_steps(5)})
                .global_step,
            6);
  EXPECT_EQ(model, ToyModel::train_for_steps(6));
}

TEST_F(StopOnSignalHookTest, RestoresHandlerAfterException) {
  EXPECT_THROW(train({.hooks = {rh::StopOnSignalHook(), crash_at(7)}}), SimulatedCrash);
  EXPECT_EQ(std::signal(SIGTERM, SIG_IGN), SIG_IGN);
}

}  // namespace stop_on_signal_hook_test
