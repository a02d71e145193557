#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/files.hpp"
#include "support/simulated_file_system.hpp"
#include "support/steps.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace run_control_test {

class RunControlTest : public TrainingFixture {
 protected:
  /// Rewrites the heartbeat as if another host had written it.
  void move_job_to_another_host() const {
    std::string heartbeat = read_file(run_directory / ".runhook-status");
    write_file(run_directory / ".runhook-status", heartbeat.insert(heartbeat.size() - 1, "-other"));
  }
};

TEST_F(RunControlTest, JobOnAnotherHostIsLiveWhileItsHeartbeatIsRecent) {
  {
    const rh::Session killed({.checkpoint_dir = run_directory,
                              .variables = model.get_variables(),
                              .log = log.make_sink()});
  }
  EXPECT_EQ(rh::read_run_status(run_directory).state, rh::RunState::interrupted);
  move_job_to_another_host();
  EXPECT_EQ(rh::read_run_status(run_directory).state, rh::RunState::running);
  EXPECT_THROW(rh::roll_back_run(run_directory, 0), rh::ConfigError);
  rh::system_clock().sleep_for(50ms);
  EXPECT_EQ(rh::read_run_status(run_directory, 0).state, rh::RunState::interrupted);
}

TEST_F(RunControlTest, RequestsTakeEffectAtTheNextHeartbeatAlsoOnWriteOnceStorage) {
  SimulatedFileSystem file_system;
  file_system.is_write_once = true;
  const auto step_fn = [&](rh::Step& step) {
    clock.time += 1s;
    if (step.global_step() == 4)
      rh::send_job_request("run", rh::JobRequest::save, file_system.get_storage());
    if (step.global_step() == 8)
      rh::send_job_request("run", rh::JobRequest::stop, file_system.get_storage());
  };
  EXPECT_EQ(train(step_fn, {.checkpoint_dir = "run",
                            .hooks = {stop_at(99)},
                            .storage = file_system.get_storage()}),
            (rh::Outcome{rh::StopReason::requested, 10}));
  EXPECT_THAT(list_checkpoint_steps("run", file_system.get_storage()), ElementsAre(0, 6, 10));
}

TEST_F(RunControlTest, StopOfAJobThatThenCrashesDoesNotStopTheNextJob) {
  const auto request_stop = [&](rh::Step& step) {
    clock.time += 1s;
    if (step.global_step() == 0) rh::send_job_request(run_directory, rh::JobRequest::stop);
  };
  const auto fail = [](rh::SessionRunContext& /*context*/) { throw SimulatedCrash(); };
  EXPECT_THROW(train(request_stop, {.hooks = {stop_at(9), rh::on_end(fail)}}), SimulatedCrash);
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 2));
  EXPECT_EQ(train({.hooks = {stop_at(9)}}), (rh::Outcome{rh::StopReason::finished, 9}));
}

TEST_F(RunControlTest, FailedHeartbeatDoesNotFailTheRun) {
  SimulatedFileSystem file_system;
  file_system.inject_error("open", EIO, "runhook-status");
  const auto step_fn = [&](rh::Step& /*step*/) { clock.time += 1s; };
  EXPECT_EQ(
      train(step_fn,
            {.checkpoint_dir = "run", .hooks = {stop_at(9)}, .storage = file_system.get_storage()})
          .exit_code(),
      0);
}

TEST_F(RunControlTest, ErrorInEndIsNotAFinishedRun) {
  const auto fail = [](rh::SessionRunContext& /*context*/) { throw SimulatedCrash(); };
  EXPECT_THROW(train({.hooks = {stop_at(1), rh::on_end(fail)}}), SimulatedCrash);
  EXPECT_EQ(rh::read_run_status(run_directory).state, rh::RunState::interrupted);
  EXPECT_EQ(rh::read_run_status(run_directory).stop_reason, "failed");
}

TEST_F(RunControlTest, RollbackThatCannotRenameChangesNothing) {
  SimulatedFileSystem file_system;
  file_system.is_write_once = true;
  const rh::Storage storage = file_system.get_storage();
  train({.checkpoint_dir = "run", .hooks = {stop_at(2)}, .storage = storage});
  EXPECT_THROW(rh::roll_back_run("run", 0, {.file_system = &file_system}), rh::IoError);
  EXPECT_EQ(restore_model({.checkpoint_dir = "run", .storage = storage}), 2);
  EXPECT_THAT(rh::roll_back_run("run", 0, storage), ElementsAre(2));
}

TEST_F(RunControlTest, RollbackOutlastsAMirrorAndAnAppliedResumeFrom) {
  const auto train_to = [&](std::int64_t last_step, std::optional<std::int64_t> resume_from) {
    train({.hooks = {stop_at(last_step)},
           .save_checkpoint = rh::every_steps(2),
           .save_summaries = rh::every_steps(1),
           .max_to_keep = 0,
           .listeners = {rh::MirrorListener({root / "mirror"})},
           .resume_from = resume_from});
  };
  train_to(4, std::nullopt);
  train_to(10, 2);
  EXPECT_THAT(rh::roll_back_run(run_directory, 6), ElementsAre(8, 10));
  train_to(7, 2);
  EXPECT_THAT(log.info_lines, Contains(HasSubstr("resumed from step 6")));
  for (const fs::path& directory : {run_directory, root / "mirror"}) {
    EXPECT_THAT(list_checkpoint_steps(directory), ElementsAre(0, 2, 4, 6, 7));
    EXPECT_EQ(read_tag_steps(directory)["loss"], make_multiples(1, 7));
  }
}

}  // namespace run_control_test
