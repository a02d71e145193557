// Resuming, falling back and saving, tested through the session that owns the manager.

#include <Eigen/Core>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/files.hpp"
#include "support/simulated_file_system.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

namespace checkpoint_manager_test {

class CheckpointManagerTest : public TrainingFixture {
 protected:
  void train_to(std::int64_t last_step) {
    train({.hooks = {stop_at(last_step)}, .save_checkpoint = rh::every_steps(100)});
  }

  /// Checks that a restore skips the corrupt checkpoint of step 300 and renames it with `suffix`.
  void expect_fallback_to_step_200(const char* suffix) {
    const std::string corrupt_bytes = read_file(get_checkpoint_path(300));
    EXPECT_EQ(restore_model(), 200);
    EXPECT_EQ(model, ToyModel::train_for_steps(200));
    ASSERT_THAT(log.warnings, Not(IsEmpty()));
    EXPECT_THAT(log.warnings.back(), HasSubstr("ckpt-00000300.safetensors"));
    EXPECT_EQ(read_file(get_checkpoint_path(300) += suffix), corrupt_bytes);
    EXPECT_THAT(read_tag_steps(run_directory)["loss"], ElementsAre(1, 100, 200));
  }
};

TEST_F(CheckpointManagerTest, QuarantinesCorruptCheckpoint) {
  train_to(300);
  flip_last_bit(get_checkpoint_path(300));
  expect_fallback_to_step_200(".damaged");
}

TEST_F(CheckpointManagerTest, QuarantinesSameStepAgainUnderNumberedName) {
  train_to(300);
  flip_last_bit(get_checkpoint_path(300));
  ASSERT_EQ(restore_model(), 200);
  train_to(300);
  log.warnings.clear();
  fs::resize_file(get_checkpoint_path(300), fs::file_size(get_checkpoint_path(300)) - 1);
  expect_fallback_to_step_200(".damaged-2");
}

TEST_F(CheckpointManagerTest, FallbackNeverLeavesAnOptionalVariableFromTheDamagedStep) {
  for (const int size : {10, 200'000}) {
    fs::remove_all(run_directory);
    train({.hooks = {stop_at(1)}});
    Eigen::VectorXd added = Eigen::VectorXd::Ones(size);
    rh::Variables variables = model.get_variables();
    variables.track("added", added, {.optional = true});
    train({.variables = variables, .hooks = {stop_at(2)}});
    std::string bytes = read_file(get_checkpoint_path(2));
    bytes[bytes.find(reinterpret_cast<const char*>(added.data()), 0, 2 * sizeof(double))] ^= 1;
    write_file(get_checkpoint_path(2), bytes);
    added.setZero();
    if (size == 10) {
      EXPECT_EQ(restore_model({.variables = variables}), 1);
      EXPECT_TRUE(added.isZero());
    } else {
      EXPECT_THAT(
          get_error_message<rh::CheckpointError>([&] { restore_model({.variables = variables}); }),
          HasSubstr("move any damaged later checkpoint away"));
    }
  }
}

TEST_F(CheckpointManagerTest, ThrowsWithoutModifyingFilesIfNoCheckpointIsValid) {
  train_to(100);
  flip_last_bit(get_checkpoint_path(0));
  flip_last_bit(get_checkpoint_path(100));
  const DirectoryTree original_tree = read_directory_tree(run_directory);
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT(get_error_message<rh::CheckpointError>([&] { train_to(200); }),
                AllOf(HasSubstr("00000000"), HasSubstr("00000100")));
  }
  EXPECT_EQ(read_directory_tree(run_directory), original_tree);
}

TEST_F(CheckpointManagerTest, ListsEveryIncompatibilityWithoutFallingBack) {
  train_to(100);
  Eigen::MatrixXd weights(3, 2);
  float noise = 0;
  rh::Variables variables;
  variables.track("weights", weights);
  variables.track("noise", noise);
  variables.track("extra", noise);
  EXPECT_THAT(
      get_error_message<rh::CheckpointError>([&] { train({.variables = variables}); }),
      AllOf(HasSubstr("F64 [3, 2] in the program and F64 [2, 3]"), HasSubstr("\"noise\" is F32"),
            HasSubstr("\"extra\" is tracked"), HasSubstr("\"rng\" is in the file")));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 100));
}

TEST_F(CheckpointManagerTest, RejectsCheckpointRenamedToDifferentStep) {
  train_to(100);
  fs::copy_file(get_checkpoint_path(100), get_checkpoint_path(900));
  EXPECT_THAT(get_error_message<rh::CheckpointError>([&] { restore_model(); }),
              HasSubstr("warm_start"));
}

TEST_F(CheckpointManagerTest, RemovesOnlyItsOwnTemporaryFiles) {
  fs::create_directories(run_directory);
  const std::vector<std::string> foreign_names{
      "notes.txt", "ckpt-7.safetensors", "ckpt-00000001.safetensors.bak",
      "events.out.tfevents.5.host", ".runhook-mine.safetensors.partial"};
  const fs::path temporary_path = run_directory / ".runhook-ckpt-00000050.safetensors.partial";
  for (const std::string& name : foreign_names) write_file(run_directory / name, "x");
  write_file(temporary_path, "x");
  for (const int last_step : {2, 4})
    train({.hooks = {stop_at(last_step)}, .save_checkpoint = rh::every_steps(1), .max_to_keep = 1});
  for (const std::string& name : foreign_names)
    EXPECT_EQ(read_file(run_directory / name), "x") << name;
  EXPECT_FALSE(fs::exists(temporary_path));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(4));
}

TEST_F(CheckpointManagerTest, ResumesCopiedDirectoryWithoutModifyingOriginal) {
  train_to(200);
  const fs::path original_directory = std::exchange(run_directory, root / u8"コピー é");
  const DirectoryTree original_tree = read_directory_tree(original_directory);
  fs::copy(original_directory, run_directory, fs::copy_options::recursive);
  train({.hooks = {stop_at(300)}, .max_to_keep = 1});
  EXPECT_EQ(model, ToyModel::train_for_steps(300));
  EXPECT_EQ(read_directory_tree(original_directory), original_tree);
}

TEST_F(CheckpointManagerTest, NanWeightDoesNotReplaceLastValidCheckpoint) {
  const auto step_fn = [&](rh::Step& step) {
    model(step);
    if (step.global_step() == 2) model.weights(1, 2) = quiet_nan;
  };
  EXPECT_THAT(get_error_message<rh::NonFiniteError>([&] {
                train(step_fn, {.hooks = {rh::NanTensorHook("loss")},
                                .save_checkpoint = rh::every_steps(1),
                                .max_to_keep = 1});
              }),
              HasSubstr("step 3: \"weights\" is nan at [1, 2]"));
  EXPECT_EQ(restore_model(), 2);
}

TEST_F(CheckpointManagerTest, SavesInfiniteScalar) {
  double best_loss = infinity;
  rh::Variables variables;
  variables.track("best", best_loss);
  EXPECT_EQ(train({.variables = variables, .hooks = {stop_at(1)}}).global_step, 1);
}

TEST_F(CheckpointManagerTest, RejectsNanScalar) {
  double best_loss = quiet_nan;
  rh::Variables variables;
  variables.track("best", best_loss);
  EXPECT_THROW(train({.variables = variables}), rh::NonFiniteError);
}

TEST_F(CheckpointManagerTest, SavesNonFiniteTensorIfAllowed) {
  std::vector<double> mask{-infinity, quiet_nan};
  rh::Variables variables;
  variables.track("mask", mask, {.allow_non_finite = true});
  EXPECT_EQ(train({.variables = variables, .hooks = {stop_at(1)}}).global_step, 1);
}

TEST_F(CheckpointManagerTest, UnusableDirectoryFailsBeforeFirstStep) {
  write_file(run_directory, "a regular file");
  EXPECT_THROW(train([](rh::Step& /*step*/) { FAIL(); }, {}), rh::IoError);
}

/// Trains to step 5000, then resumes from step 200 and crashes at step 350.
class ResumeFromTest : public TrainingFixture {
 protected:
  void SetUp() override {
    train({.hooks = {stop_at(5000)}, .save_checkpoint = rh::every_steps(200), .max_to_keep = 0});
    last_checkpoint_bytes = read_file(get_checkpoint_path(5000));
    ASSERT_THROW(train({.hooks = {crash_at(350)},
                        .save_checkpoint = rh::every_steps(100),
                        .resume_from = 200}),
                 SimulatedCrash);
  }

  std::string last_checkpoint_bytes;
};

TEST_F(ResumeFromTest, QuarantinesLaterCheckpoints) {
  EXPECT_EQ(read_file(get_checkpoint_path(5000) += ".abandoned"), last_checkpoint_bytes);
}

TEST_F(ResumeFromTest, IsAppliedOnlyOnce) {
  EXPECT_EQ(restore_model({.resume_from = 200}), 300);
  EXPECT_EQ(restore_model(), 300);
  EXPECT_THAT(read_tag_steps(run_directory)["loss"], ElementsAre(1, 100, 200, 201, 300));
}

TEST_F(ResumeFromTest, MissingStepErrorListsAvailableCheckpoints) {
  EXPECT_THAT(get_error_message<rh::CheckpointError>([&] { restore_model({.resume_from = 250}); }),
              HasSubstr("00000300"));
}

class CheckpointStorageTest : public TrainingFixture {
 protected:
  rh::TrainingOptions use_simulated_storage(rh::TrainingOptions options = {}) {
    options.checkpoint_dir = "run";
    options.storage = file_system.get_storage();
    return options;
  }

  /// Restores `target` with a session that has no saver hook, and returns the restored step.
  std::int64_t restore_read_only(ToyModel& target) {
    return rh::MonitoredSession(target, {.checkpoint_dir = "run",
                                         .variables = target.get_variables(),
                                         .log = log.make_sink(),
                                         .storage = file_system.get_storage()})
        .close()
        .global_step;
  }

  SimulatedFileSystem file_system;
};

TEST_F(CheckpointStorageTest, SessionWithoutSaverOnlyReads) {
  train(use_simulated_storage({.hooks = {stop_at(5)}}));
  std::set<std::string> operations;
  file_system.interceptor = [&](std::string_view operation, std::string_view /*path*/) {
    operations.emplace(operation);
    return std::error_code();
  };
  ToyModel target;
  restore_read_only(target);
  EXPECT_EQ(target, model);
  EXPECT_THAT(operations, ElementsAre("list", "open", "read", "size"));
}

TEST_F(CheckpointStorageTest, ReaderListsAgainAfterConcurrentRotation) {
  train(use_simulated_storage({.hooks = {stop_at(5)}}));
  bool has_rotated = false;
  file_system.interceptor = [&](std::string_view operation, std::string_view /*path*/) {
    if (operation == "open" && !std::exchange(has_rotated, true))
      train(use_simulated_storage({.hooks = {stop_at(9)}, .max_to_keep = 1}));
    return std::error_code();
  };
  ToyModel target;
  EXPECT_EQ(restore_read_only(target), 9);
}

TEST_F(CheckpointStorageTest, DoesNotFallBackAfterReadError) {
  train(use_simulated_storage({.hooks = {stop_at(5)}}));
  file_system.inject_error("read", EIO, "run/ckpt-00000005.safetensors");
  EXPECT_THROW(restore_model(use_simulated_storage()), rh::IoError);
  EXPECT_THAT(list_checkpoint_steps("run", file_system.get_storage()), ElementsAre(0, 5));
}

TEST_F(CheckpointStorageTest, UnsupportedUpdateErrorNamesInPlaceOption) {
  file_system.is_write_once = true;
  EXPECT_THAT(get_error_message<rh::IoError>([&] {
                train({.checkpoint_dir = "run", .storage = {.file_system = &file_system}});
              }),
              HasSubstr("in_place"));
}

TEST_F(CheckpointStorageTest, UnsupportedRenameErrorNamesInPlaceOption) {
  file_system.inject_error("rename", ENOSYS);
  EXPECT_THAT(get_error_message<rh::IoError>([&] { train(use_simulated_storage()); }),
              HasSubstr("in_place"));
}

/// The parameter is the operation that fails with ENOSPC while step 2 is being saved.
class FullDiskTest : public Parameterized<CheckpointStorageTest, std::string> {
 protected:
  void SetUp() override {
    file_system.inject_error(GetParam(), ENOSPC, "ckpt-00000002");
    error_message = get_error_message<rh::IoError>([&] {
      train(use_simulated_storage({.save_checkpoint = rh::every_steps(1), .max_to_keep = 1}));
    });
  }

  std::string error_message;
};

TEST_P(FullDiskTest, ErrorNamesPathWithCause) {
  EXPECT_THAT(error_message, AllOf(HasSubstr("ckpt-00000002"), HasSubstr("No space")));
}

TEST_P(FullDiskTest, PreservesPreviousCheckpoint) {
  EXPECT_EQ(restore_model(use_simulated_storage()), 1);
}

INSTANTIATE_TEST_SUITE_P(, FullDiskTest, testing::Values("write", "sync", "close"),
                         [](const auto& param_info) { return param_info.param; });

class GoingBackTest : public TrainingFixture {
 protected:
  void SetUp() override {
    train({.hooks = {stop_at(30)}, .save_checkpoint = rh::every_steps(10)});
    train({.hooks = {stop_at(15)}, .resume_from = 10});
  }
};

TEST_F(GoingBackTest, WarningSaysHowToApplyResumeFromAgain) {
  EXPECT_THAT(log.warnings, IsEmpty());
  EXPECT_EQ(restore_model({.resume_from = 10}), 15);
  EXPECT_THAT(log.warnings,
              ElementsAre(AllOf(HasSubstr("already been applied"), HasSubstr("resume_tag"))));
}

TEST_F(GoingBackTest, NewTagGoesBackOnce) {
  train(
      {.hooks = {rh::StopAtStepHook({.num_steps = 2})}, .resume_from = 10, .resume_tag = "second"});
  EXPECT_EQ(restore_model({.resume_from = 10, .resume_tag = "second"}), 12);
}

TEST_F(GoingBackTest, AbandonedCheckpointIsUsedOnlyAfterMarkersAreRemoved) {
  for (const rh::Checkpoint& checkpoint : rh::list_checkpoints(run_directory))
    fs::remove(checkpoint.path);
  fs::rename(get_checkpoint_path(30) += ".abandoned", get_checkpoint_path(30));
  EXPECT_THAT(get_error_message<rh::CheckpointError>([&] { restore_model(); }),
              HasSubstr(".runhook-run-*"));
  for (const auto& [path, contents] : read_directory_tree(run_directory)) {
    if (path.filename().string().starts_with(".runhook-run-")) fs::remove(path);
  }
  EXPECT_EQ(restore_model(), 30);
}

using FailedRestoreTest = TrainingFixture;

TEST_F(FailedRestoreTest, CorruptFirstSaveInPlaceLeavesVariablesUnchanged) {
  train({.hooks = {stop_at(0)},
         .init_fn = [&] { model.weights.setOnes(); },
         .storage = {.in_place = true}});
  flip_last_bit(get_checkpoint_path(0));
  train({.hooks = {stop_at(5)}, .storage = {.in_place = true}});
  EXPECT_EQ(model, ToyModel::train_for_steps(5));
}

TEST_F(FailedRestoreTest, VariablesCannotStartAnotherRun) {
  std::vector<double> weights(4);
  rh::Variables variables;
  variables.track("weights", weights);
  const auto start_session = [&] {
    rh::Session(apply_defaults({.save_summaries = rh::never()}, variables)).close();
  };
  start_session();
  flip_last_bit(get_checkpoint_path(0));
  ASSERT_THROW(start_session(), rh::CheckpointError);
  run_directory = root / "new";
  EXPECT_THAT(get_error_message<rh::ConfigError>(start_session), HasSubstr("corrupt values"));
}

using RestartTest = TrainingFixture;

TEST_F(RestartTest, KeepsRecoveryCount) {
  const auto abort_once = [](rh::SessionRunContext& context) {
    if (context.recoveries() == 0) throw rh::AbortedError();
  };
  for (const std::int64_t last_step : {5, 10})
    train({.hooks = {stop_at(last_step), rh::on_after_run(rh::every_steps(3), abort_once)}});
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("rolled back to step 0")));
}

TEST_F(RestartTest, KeepsMetadataOfHooks) {
  const auto append_text = [](rh::SessionRunContext& context) {
    context.set_metadata("starts", std::string(context.get_metadata("starts")) + "x");
  };
  for (const std::int64_t last_step : {1, 2})
    train({.hooks = {stop_at(last_step), rh::on_after_create_session(append_text)}});
  EXPECT_EQ(rh::CheckpointReader(get_checkpoint_path(2)).metadata().at("runhook.hook.starts"),
            "xx");
}

TEST_F(RestartTest, RejectsMetadataThatIsNotUtf8) {
  EXPECT_THROW(train({.hooks = {rh::on_begin([](rh::SessionRunContext& context) {
                        context.set_metadata("key", "\xFF");
                      })}}),
               rh::ConfigError);
}

using FreeSpaceTest = TrainingFixture;

TEST_F(FreeSpaceTest, FirstSaveWarnsOnlyIfRetentionExceedsDisk) {
  train({.checkpoint_dir = root / "small", .hooks = {stop_at(0)}, .max_to_keep = 2});
  EXPECT_THAT(log.warnings, IsEmpty());
  train({.hooks = {stop_at(0)}, .max_to_keep = std::int64_t{1} << 50});
  EXPECT_THAT(log.warnings, ElementsAre(AllOf(HasSubstr("free space"), HasSubstr("max_to_keep"))));
}

}  // namespace checkpoint_manager_test
