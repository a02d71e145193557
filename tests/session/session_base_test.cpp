#include <functional>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/training_fixture.hpp"

namespace session_base_test {

class SessionBaseTest : public TrainingFixture {
 protected:
  void SetUp() override {
    for (int i = 0; i < 3; ++i) session.run();
  }
  void TearDown() override { session.close(); }

  std::function<void(rh::Step&)> step_fn = std::ref(model);
  rh::MonitoredTrainingSession<decltype(step_fn)> session{step_fn, apply_defaults({})};
};

TEST_F(SessionBaseTest, RequestStopBetweenStepsSavesAtOnce) {
  session.request_stop(rh::StopReason::preempted);
  EXPECT_TRUE(session.should_stop());
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 3));
  EXPECT_EQ(session.close(), (rh::Outcome{rh::StopReason::preempted, 3}));
}

TEST_F(SessionBaseTest, RequestStopDuringStepLetsStepFinish) {
  step_fn = [&](rh::Step& /*step*/) { session.request_stop(); };
  EXPECT_EQ(session.train(), (rh::Outcome{rh::StopReason::requested, 4}));
}

TEST_F(SessionBaseTest, RequestStopAfterCloseKeepsOutcome) {
  const rh::Outcome outcome = session.close();
  session.request_stop(rh::StopReason::failed);
  EXPECT_EQ(session.close(), outcome);
}

TEST_F(SessionBaseTest, RequestCheckpointBetweenStepsSavesNextStep) {
  session.request_checkpoint();
  session.run();
  session.run();
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 4));
}

TEST_F(SessionBaseTest, RejectsRunFromStepFunctor) {
  step_fn = [&](rh::Step& /*step*/) { session.run(); };
  EXPECT_THROW(session.run(), rh::ConfigError);
}

}  // namespace session_base_test
