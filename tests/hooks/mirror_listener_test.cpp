#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/files.hpp"
#include "support/simulated_file_system.hpp"
#include "support/steps.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

namespace mirror_listener_test {

class MirrorListenerTest : public TrainingFixture {
 protected:
  /// Trains with a mirror. The score increases at each evaluation, so step 5 remains the best.
  rh::Outcome train_with_mirror(rh::HookList hooks, std::optional<std::int64_t> resume_from = {}) {
    hooks.add(rh::EvaluationHook(rh::every_steps(5), [call_count = 0]() mutable {
      return rh::Metrics{{"score", ++call_count}};
    }));
    hooks.add(rh::CsvLogHook({.names = "rare", .when = rh::every_steps(10)}));
    return train({.hooks = std::move(hooks),
                  .save_checkpoint = rh::every_steps(10),
                  .save_summaries = rh::every_steps(1),
                  .max_to_keep = 2,
                  .keep_best = rh::KeepBest{"score"},
                  .listeners = {rh::MirrorListener({mirror_directory, mirror_storage})},
                  .resume_from = resume_from});
  }

  std::int64_t restore_with_mirror() { return train_with_mirror({stop_at(0)}).global_step; }

  /// Moves the mirror to `remote_file_system`, whose writes fail while `is_offline` is true.
  void use_remote_file_system() {
    mirror_directory = "mirror";
    mirror_storage = remote_file_system.get_storage();
    remote_file_system.interceptor = [this](std::string_view operation, std::string_view /*path*/) {
      return std::error_code(is_offline && operation == "write" ? EIO : 0, std::generic_category());
    };
  }

  /// Trains to step 20 with the mirror offline until step 15.
  void train_through_outage() {
    use_remote_file_system();
    const auto update_status = [&](rh::SessionRunContext& context) {
      is_offline = context.global_step() < 15;
    };
    train_with_mirror({stop_at(20), rh::on_before_run(rh::every_steps(1), update_status)});
  }

  /// Returns options that use the mirror directory as `summary_dir` too.
  rh::TrainingOptions make_shared_directory_options(rh::HookList hooks) const {
    hooks.add(rh::CsvLogHook("rare", rh::every_steps(10)));
    return {.hooks = std::move(hooks),
            .listeners = {rh::MirrorListener({mirror_directory})},
            .summary_dir = mirror_directory};
  }

  fs::path mirror_directory = root / "mirror";
  rh::Storage mirror_storage;
  SimulatedFileSystem remote_file_system;
  bool is_offline = false;
};

TEST_F(MirrorListenerTest, RestoresCompleteRunAfterLocalDirectoryIsLost) {
  for (const int crash_step : {24, 39}) {
    EXPECT_THROW(train_with_mirror({crash_at(crash_step)}), SimulatedCrash);
    fs::remove_all(run_directory);
  }
  train_with_mirror({stop_at(50)});
  EXPECT_THAT(log.info_lines, Contains(HasSubstr("resumed from step 30")));
  EXPECT_EQ(model, ToyModel::train_for_steps(50));
  for (const fs::path& directory : {run_directory, mirror_directory}) {
    EXPECT_THAT(list_checkpoint_steps(directory), ElementsAre(5, 40, 50));
    EXPECT_EQ(read_tag_steps(directory)["loss"], make_multiples(1, 50));
    EXPECT_EQ(read_tag_steps(directory / "eval")["score"], make_multiples(5, 50));
    EXPECT_EQ(read_file(directory / "log.csv"), "step,\"rare\"\n7,7\n37,37\n");
  }
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("same device")));
}

TEST_F(MirrorListenerTest, SkipsCorruptCopy) {
  train_with_mirror({stop_at(30)});
  fs::remove_all(run_directory);
  flip_last_bit(mirror_directory / get_checkpoint_path(30).filename());
  EXPECT_EQ(restore_with_mirror(), 20);
}

TEST_F(MirrorListenerTest, ThrowsIfEveryCopyIsCorrupt) {
  train_with_mirror({stop_at(30)});
  fs::remove_all(run_directory);
  for (const rh::Checkpoint& copy : rh::list_checkpoints(mirror_directory))
    flip_last_bit(copy.path);
  EXPECT_THROW(restore_with_mirror(), rh::CheckpointError);
}

TEST_F(MirrorListenerTest, AppliesResumeFromToMirror) {
  train_with_mirror({stop_at(30)});
  train_with_mirror({stop_at(22)}, 20);
  fs::remove_all(run_directory);
  EXPECT_EQ(restore_with_mirror(), 22);
  EXPECT_EQ(read_tag_steps(mirror_directory)["loss"], make_multiples(1, 22));
}

TEST_F(MirrorListenerTest, LogsWarningForFailedCopy) {
  train_through_outage();
  EXPECT_THAT(log.warnings, Contains(HasSubstr("not copied")));
}

TEST_F(MirrorListenerTest, RetriesFailedCopyAtNextSave) {
  train_through_outage();
  EXPECT_THAT(list_checkpoint_steps(mirror_directory, mirror_storage), ElementsAre(5, 10, 20));
}

TEST_F(MirrorListenerTest, ThrowsIfFinalCheckpointIsNotCopied) {
  train_through_outage();
  is_offline = true;
  EXPECT_THAT(get_error_message<rh::IoError>([&] { train_with_mirror({stop_at(40)}); }),
              HasSubstr("has no copy"));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(5, 30, 40));
}

TEST_F(MirrorListenerTest, RetriesFailedCopyAfterRestart) {
  train_through_outage();
  is_offline = true;
  ASSERT_THROW(train_with_mirror({stop_at(40)}), rh::IoError);
  is_offline = false;
  train_with_mirror({stop_at(40)});
  EXPECT_THAT(list_checkpoint_steps(mirror_directory, mirror_storage), ElementsAre(5, 30, 40));
}

TEST_F(MirrorListenerTest, ReplacesCorruptLocalCheckpoint) {
  train_with_mirror({stop_at(30)});
  flip_last_bit(get_checkpoint_path(30));
  EXPECT_EQ(restore_with_mirror(), 30);
  EXPECT_EQ(model, ToyModel::train_for_steps(30));
}

TEST_F(MirrorListenerTest, PreservesNewerMirrorAfterReadError) {
  use_remote_file_system();
  train_with_mirror({stop_at(10)});
  fs::copy(run_directory, root / "stale", fs::copy_options::recursive);
  train_with_mirror({stop_at(40)});
  run_directory = root / "stale";
  remote_file_system.inject_error("read", EIO);
  EXPECT_THROW(restore_with_mirror(), rh::IoError);
  remote_file_system.interceptor = {};
  EXPECT_EQ(restore_with_mirror(), 40);
}

TEST_F(MirrorListenerTest, SharesDirectoryWithSummaries) {
  train(make_shared_directory_options({stop_at(10)}));
  EXPECT_EQ(read_file(mirror_directory / "log.csv"), "step,\"rare\"\n7,7\n");
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("same device")));
}

TEST_F(MirrorListenerTest, ReleasesLockAfterError) {
  rh::MonitoredTrainingSession failed_session(
      model, apply_defaults(make_shared_directory_options({crash_at(3)})));
  EXPECT_THROW(failed_session.train(), SimulatedCrash);
  train(make_shared_directory_options({stop_at(10)}));
  EXPECT_EQ(read_file(mirror_directory / "log.csv"), "step,\"rare\"\n7,7\n");
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("same device")));
}

TEST_F(MirrorListenerTest, RejectsCheckpointDirectoryAsMirror) {
  mirror_directory = run_directory / ".";
  EXPECT_THROW(train_with_mirror({}), rh::ConfigError);
}

#if !defined(_WIN32)

TEST_F(MirrorListenerTest, DoesNotModifySymlinkedRun) {
  const fs::path other_directory = root / "other";
  train({.checkpoint_dir = other_directory,
         .hooks = {stop_at(50), rh::EvaluationHook(rh::every_steps(5),
                                                   [] { return rh::Metrics{{"score", 1}}; })}});
  const DirectoryTree original_tree = read_directory_tree(other_directory);
  train_with_mirror({stop_at(10)});
  fs::create_directory_symlink(other_directory / "eval", run_directory / "baseline");
  train_with_mirror({stop_at(20)});
  fs::remove(get_checkpoint_path(20));
  train_with_mirror({stop_at(20)});
  EXPECT_EQ(read_directory_tree(other_directory), original_tree);
}

#endif

}  // namespace mirror_listener_test
