// Flushing and truncating event files, tested through the session that owns the manager.

#include <utility>

#include "support/assertions.hpp"
#include "support/event_files.hpp"
#include "support/steps.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace summary_manager_test {

using SummaryManagerTest = TrainingFixture;

TEST_F(SummaryManagerTest, FlushesOnClose) {
  train({.hooks = {stop_at(3)}, .save_summaries = rh::every_steps(1)});
  EXPECT_THAT(read_tag_steps(run_directory)["loss"], ElementsAre(1, 2, 3));
}

TEST_F(SummaryManagerTest, FlushesOnException) {
  EXPECT_THROW(train({.hooks = {crash_at(3)}, .save_summaries = rh::every_steps(1)}),
               SimulatedCrash);
  EXPECT_THAT(read_tag_steps(run_directory)["loss"], ElementsAre(1, 2, 3));
}

TEST_F(SummaryManagerTest, FlushesPeriodicallyDuringTraining) {
  rh::MonitoredTrainingSession session(model, apply_defaults({}));
  session.run();
  clock.time += 3s;
  session.run();
  EXPECT_THAT(read_tag_steps(run_directory)["loss"], ElementsAre(1));
  session.close();
}

TEST_F(SummaryManagerTest, RejectsInvalidSubdirectoryName) {
  rh::MonitoredTrainingSession session(model, apply_defaults({}));
  for (const char* name : {"..", "../x", "/tmp", "a/b", "a\\b", "a\n"})
    EXPECT_THROW(session.summaries(name), rh::ConfigError) << name;
  session.close();
}

TEST_F(SummaryManagerTest, DiscardsUncommittedPointsWhenWallClockDecreases) {
  const auto train_with_hooks = [&](rh::HookList hooks) {
    hooks.add(rh::on_after_run(rh::every_steps(120), [](rh::SessionRunContext& context) {
      context.summaries("late").scalar("x", 1, context.global_step());
    }));
    hooks.add(rh::on_after_create_session([](rh::SessionRunContext& context) {
      context.summaries().text("config", "identical at each start", 0);
    }));
    train({.hooks = std::move(hooks),
           .save_checkpoint = rh::every_steps(100),
           .save_summaries = rh::every_steps(1)});
  };
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT_THROW(train_with_hooks({crash_at(150)}), SimulatedCrash);
    clock.wall_time_offset -= 1000;
  }
  train_with_hooks({stop_at(110)});
  EXPECT_EQ(read_tag_steps(run_directory)["loss"], make_multiples(1, 110));
  EXPECT_THAT(read_tag_steps(run_directory)["config"], ElementsAre(0));
  EXPECT_THAT(read_tag_steps(run_directory / "late"), IsEmpty());
}

/// Writes summaries up to step 150, and crashes with the last checkpoint at step 100.
class SummaryTruncationTest : public TrainingFixture {
 protected:
  void SetUp() override {
    ASSERT_THROW(train({.hooks = {crash_at(150)},
                        .save_checkpoint = rh::every_steps(100),
                        .save_summaries = rh::every_steps(50)}),
                 SimulatedCrash);
  }
};

TEST_F(SummaryTruncationTest, SessionWithoutSaverDoesNotTruncate) {
  restore_model({.save_checkpoint = rh::never()});
  EXPECT_THAT(read_tag_steps(run_directory)["loss"], ElementsAre(1, 50, 100, 150));
}

TEST_F(SummaryTruncationTest, PreservesEventsOfSeparateEvaluator) {
  rh::SummaryWriter evaluator(run_directory / "evaluator");
  evaluator.scalar("x", 1, 500);
  evaluator.flush();
  restore_model();
  EXPECT_THAT(read_tag_steps(run_directory / "evaluator")["x"], ElementsAre(500));
}

TEST_F(SummaryManagerTest, GoingBackReplacesCurveOnOtherAxis) {
  const auto write_episodes = [](std::int64_t period) {
    return [period](rh::Step& step) {
      const std::int64_t number = step.global_step() + 1;
      if (number % period == 0) step.summaries().scalar("return", 1, number / period);
    };
  };
  train(write_episodes(10), {.hooks = {stop_at(100)}, .save_checkpoint = rh::every_steps(50)});
  train(write_episodes(10), {.hooks = {stop_at(70)}, .resume_from = 50});
  EXPECT_EQ(read_tag_steps(run_directory)["return"], make_multiples(1, 7));
}

TEST_F(SummaryManagerTest, RestartKeepsPointWrittenAfterSave) {
  struct Listener : rh::CheckpointSaverListener {
    void after_save(rh::SessionRunContext& context, const fs::path& /*path*/) override {
      context.summaries().scalar("score", 1, context.global_step());
    }
  };
  for (int i = 0; i < 2; ++i) {
    ASSERT_THROW(train({.hooks = {crash_at(15)},
                        .save_checkpoint = rh::every_steps(10),
                        .save_summaries = rh::every_steps(1),
                        .listeners = {Listener()}}),
                 SimulatedCrash);
  }
  EXPECT_THAT(read_tag_steps(run_directory)["score"], ElementsAre(0, 10));
}

TEST_F(SummaryManagerTest, RestartKeepsPointOnLargerAxisOnce) {
  for (const std::int64_t last_step : {2, 2, 3}) {
    rh::MonitoredTrainingSession session(model, apply_defaults({.hooks = {stop_at(last_step)}}));
    if (session.global_step() > 0) session.summaries().scalar("start", 1, 500);
    while (!session.should_stop()) {
      session.run();
      session.summaries().scalar("tokens", 1, 100 * session.global_step());
    }
    session.close();
  }
  EXPECT_THAT(read_tag_steps(run_directory)["tokens"], ElementsAre(100, 200, 300));
  EXPECT_THAT(read_tag_steps(run_directory)["start"], ElementsAre(500));
}

}  // namespace summary_manager_test
