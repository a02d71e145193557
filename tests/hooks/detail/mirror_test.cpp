#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/files.hpp"
#include "support/simulated_file_system.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

namespace mirror_test {

/// Saves every 10 steps, to a mirror that is a real directory unless `use_remote` has been called.
class MirrorTest : public TrainingFixture {
 protected:
  rh::Outcome train_with_mirror(rh::TrainingOptions options) {
    options.save_checkpoint = options.save_checkpoint.value_or(rh::every_steps(10));
    options.listeners.add(rh::MirrorListener({mirror_directory, mirror_storage}));
    return train(std::move(options));
  }

  void use_remote() {
    mirror_directory = "mirror";
    mirror_storage = remote.get_storage();
  }

  Steps list_mirror_steps() const {
    return list_checkpoint_steps(mirror_directory, mirror_storage);
  }
  fs::path get_copy_path(std::int64_t step) const {
    return mirror_directory / get_checkpoint_path(step).filename();
  }

  static rh::LambdaHook call_after_step(std::int64_t step, std::function<void()> action) {
    return rh::on_after_run(rh::every_steps(step),
                            [step, action = std::move(action)](rh::SessionRunContext& context) {
                              if (context.global_step() == step && context.recoveries() == 0)
                                action();
                            });
  }

  fs::path mirror_directory = root / "mirror";
  rh::Storage mirror_storage;
  SimulatedFileSystem remote;
};

TEST_F(MirrorTest, AnnouncesCreationAndWarnsOfSameDeviceOnce) {
  train_with_mirror({.hooks = {stop_at(10)}});
  train_with_mirror({.hooks = {stop_at(20)}});
  EXPECT_THAT(log.info_lines, Contains(HasSubstr("created the mirror")).Times(1));
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("same device")));
}

TEST_F(MirrorTest, RejectsOtherRunWithoutChangingEitherDirectory) {
  train_with_mirror({.checkpoint_dir = root / "other", .hooks = {stop_at(40)}});
  for (const std::int64_t local_step : {20, 40, 90}) {
    train({.hooks = {stop_at(local_step)}, .save_checkpoint = rh::every_steps(10)});
    const DirectoryTree tree = read_directory_tree(root);
    EXPECT_THAT(
        get_error_message<rh::ConfigError>([&] { train_with_mirror({.hooks = {stop_at(99)}}); }),
        HasSubstr("another run"));
    EXPECT_EQ(read_directory_tree(root), tree);
  }
}

TEST_F(MirrorTest, RejectsSummaryDirectoryOfOtherRun) {
  train({.checkpoint_dir = root / "other", .hooks = {stop_at(5)}, .summary_dir = mirror_directory});
  EXPECT_THROW(train_with_mirror({.hooks = {stop_at(5)}}), rh::ConfigError);
}

TEST_F(MirrorTest, DeletingLocalCheckpointsBeginsAnotherRun) {
  train_with_mirror({.hooks = {stop_at(20)}});
  for (const rh::Checkpoint& checkpoint : rh::list_checkpoints(run_directory))
    fs::remove(checkpoint.path);
  train({.hooks = {stop_at(5)}});
  EXPECT_THROW(train_with_mirror({.hooks = {stop_at(30)}}), rh::ConfigError);
}

TEST_F(MirrorTest, CheckpointFileAloneIdentifiesRun) {
  train_with_mirror({.hooks = {stop_at(30)}});
  fs::remove_all(run_directory);
  fs::create_directory(run_directory);
  fs::copy(get_copy_path(10), run_directory);
  EXPECT_EQ(train_with_mirror({.hooks = {stop_at(0)}}).global_step, 30);
}

TEST_F(MirrorTest, RotationKeepsCheckpointOfOtherRun) {
  train({.checkpoint_dir = root / "other", .hooks = {stop_at(5)}});
  train_with_mirror({.hooks = {stop_at(10)}});
  fs::copy(root / "other" / get_copy_path(5).filename(), mirror_directory);
  train_with_mirror({.hooks = {stop_at(50)}, .max_to_keep = 1});
  EXPECT_THAT(list_mirror_steps(), ElementsAre(5, 50));
}

TEST_F(MirrorTest, IsNotCreatedAgainAfterDisappearing) {
  const auto unmount = [&] { fs::rename(mirror_directory, root / "volume"); };
  EXPECT_THAT(get_error_message<rh::IoError>([&] {
                train_with_mirror({.hooks = {stop_at(40), call_after_step(15, unmount)}});
              }),
              HasSubstr("has disappeared"));
  EXPECT_FALSE(fs::exists(mirror_directory));
}

TEST_F(MirrorTest, LateMountOfOtherRunIsLeftUnchanged) {
  train_with_mirror({.checkpoint_dir = root / "other", .hooks = {stop_at(20)}});
  const DirectoryTree tree = read_directory_tree(mirror_directory);
  fs::rename(mirror_directory, root / "volume");
  const auto mount = [&] {
    fs::rename(mirror_directory, root / "mount_point");
    fs::rename(root / "volume", mirror_directory);
  };
  EXPECT_THROW(train_with_mirror({.hooks = {stop_at(90), call_after_step(15, mount)}}),
               rh::IoError);
  EXPECT_EQ(read_directory_tree(mirror_directory), tree);
}

TEST_F(MirrorTest, RetriesReadBeforeFirstStep) {
  use_remote();
  train_with_mirror({.hooks = {stop_at(20)}});
  fs::remove_all(run_directory);
  remote.inject_error("list", EIO);
  const rh::TimePoint recovery_time = clock.time + 2s;
  clock.on_sleep = [&] {
    if (clock.time >= recovery_time) remote.interceptor = {};
  };
  EXPECT_EQ(train_with_mirror({.hooks = {stop_at(0)}}).global_step, 20);
}

TEST_F(MirrorTest, RollbackUsesCopyOfCorruptCheckpoint) {
  const auto corrupt_and_abort = [&] {
    flip_last_bit(get_checkpoint_path(20));
    throw rh::AbortedError();
  };
  train_with_mirror({.hooks = {stop_at(30), call_after_step(25, corrupt_and_abort)},
                     .save_summaries = rh::every_steps(1),
                     .max_to_keep = 1});
  EXPECT_THAT(log.warnings, Contains(HasSubstr("rolled back to step 20")));
  EXPECT_EQ(model, ToyModel::train_for_steps(30));
  EXPECT_EQ(read_tag_steps(mirror_directory)["loss"], make_multiples(1, 30));
}

TEST_F(MirrorTest, FallbackUsesOlderStepThatOnlyMirrorHas) {
  train_with_mirror({.hooks = {stop_at(30)}});
  fs::remove(get_checkpoint_path(20));
  flip_last_bit(get_checkpoint_path(30));
  flip_last_bit(get_copy_path(30));
  EXPECT_EQ(train_with_mirror({.hooks = {stop_at(0)}}).global_step, 20);
  EXPECT_THAT(list_mirror_steps(), ElementsAre(0, 10, 20));
}

TEST_F(MirrorTest, ResumeFromUsesCopyOfCorruptCheckpoint) {
  train_with_mirror({.hooks = {stop_at(30)}});
  flip_last_bit(get_checkpoint_path(10));
  train_with_mirror({.hooks = {stop_at(0)}, .resume_from = 10});
  EXPECT_EQ(model, ToyModel::train_for_steps(10));
}

TEST_F(MirrorTest, NeedsRoomForOnlyOneExtraCheckpointAfterOutage) {
  use_remote();
  bool is_offline = false;
  std::size_t max_file_count = 0;
  remote.interceptor = [&](std::string_view /*operation*/, std::string_view /*path*/) {
    const auto count = std::ranges::count_if(
        remote.list_paths(), [](const std::string& path) { return path.contains("ckpt-"); });
    max_file_count = std::max(max_file_count, static_cast<std::size_t>(count));
    return std::error_code(is_offline ? EIO : 0, std::generic_category());
  };
  train_with_mirror({.hooks = {stop_at(80), call_after_step(35, [&] { is_offline = true; }),
                               call_after_step(75, [&] { is_offline = false; })},
                     .max_to_keep = 3});
  EXPECT_THAT(list_mirror_steps(), ElementsAre(60, 70, 80));
  EXPECT_EQ(max_file_count, 4U);
}

TEST_F(MirrorTest, StartNamesMissingPermission) {
  use_remote();
  remote.inject_error("remove", EPERM);
  EXPECT_THAT(get_error_message<rh::IoError>([&] { train_with_mirror({.hooks = {crash_at(0)}}); }),
              HasSubstr("permission to delete"));
  remote.is_write_once = true;
  use_remote();
  int open_count = 0;
  remote.interceptor = [&](std::string_view operation, std::string_view path) {
    return std::error_code(
        operation == "open" && path.contains("probe") && ++open_count > 1 ? EPERM : 0,
        std::generic_category());
  };
  EXPECT_THAT(get_error_message<rh::IoError>([&] { train_with_mirror({.hooks = {crash_at(0)}}); }),
              HasSubstr("permission to overwrite"));
}

TEST_F(MirrorTest, WipedMachineKnowsWhetherJobHasClosed) {
  const auto train_20_steps = [&](rh::HookList hooks) {
    fs::remove_all(run_directory);
    hooks.add(rh::StopAtStepHook({.num_steps = 20}));
    return train_with_mirror({.hooks = std::move(hooks)}).global_step;
  };
  ASSERT_THROW(train_20_steps({crash_at(15)}), SimulatedCrash);
  EXPECT_EQ(train_20_steps({}), 20);
  EXPECT_EQ(train_20_steps({}), 40);
}

TEST_F(MirrorTest, WipedMachineDoesNotDoubleSummariesOfBegin) {
  const auto write_config = [](rh::SessionRunContext& context) {
    context.summaries().text("config", "constant", 0);
  };
  for (const std::int64_t last_step : {10, 20}) {
    fs::remove_all(run_directory);
    train_with_mirror({.hooks = {stop_at(last_step), rh::on_begin(write_config)}});
  }
  EXPECT_THAT(read_tag_steps(run_directory)["config"], ElementsAre(0));
}

TEST_F(MirrorTest, CopiesEventsOfEvaluatorThatStartsLate) {
  const auto evaluate = [&] { rh::SummaryWriter(run_directory / "evaluator").scalar("x", 1, 95); };
  train_with_mirror({.hooks = {stop_at(100), call_after_step(95, evaluate)},
                     .save_checkpoint = rh::every_steps(2),
                     .max_to_keep = 0});
  EXPECT_THAT(read_tag_steps(mirror_directory / "evaluator")["x"], ElementsAre(95));
}

TEST_F(MirrorTest, WorkOfSaveDoesNotGrowWithRun) {
  use_remote();
  SimulatedFileSystem local;
  std::int64_t work = 0;  // One for each operation, and for each entry that a listing returns.
  for (SimulatedFileSystem* file_system : {&local, &remote}) {
    file_system->max_transfer_bytes = 1024;
    file_system->interceptor = [&work, file_system](std::string_view operation,
                                                    std::string_view /*path*/) {
      work += operation == "list" ? std::ssize(file_system->list_paths()) : 1;
      return std::error_code();
    };
  }
  std::vector<std::int64_t> totals;
  const auto record_total = [&](rh::SessionRunContext& /*context*/) {
    totals.push_back(std::exchange(work, 0));
  };
  train_with_mirror({.checkpoint_dir = "run",
                     .hooks = {stop_at(1000), rh::CsvLogHook("loss", rh::every_steps(1)),
                               rh::on_after_run(rh::every_steps(200), record_total)},
                     .save_checkpoint = rh::every_steps(1),
                     .save_summaries = rh::every_steps(1),
                     .max_to_keep = 0,
                     .storage = local.get_storage()});
  EXPECT_LT(totals.back(), totals[1] * 5 / 4);
  EXPECT_EQ(remote.read_file("mirror/log.csv"), local.read_file("run/log.csv"));
  EXPECT_EQ(read_tag_steps("mirror", mirror_storage)["loss"], make_multiples(1, 1000));
}

TEST_F(MirrorTest, UploadToWriteOnceStorageDoesNotGrowWithEvents) {
  remote.is_write_once = true;
  remote.max_transfer_bytes = 64 << 10;
  use_remote();
  std::vector<int> write_counts{0};
  remote.interceptor = [&](std::string_view operation, std::string_view /*path*/) {
    if (operation == "write") ++write_counts.back();
    return std::error_code();
  };
  const auto write_text = [&](rh::SessionRunContext& context) {
    context.summaries().text("text", std::string(1 << 20, 'x'), context.global_step());
    write_counts.push_back(0);
  };
  train_with_mirror({.hooks = {stop_at(6), rh::on_after_run(rh::every_steps(1), write_text)},
                     .save_checkpoint = rh::every_steps(1)});
  EXPECT_EQ(write_counts[5], write_counts[2]);
  EXPECT_EQ(read_tag_steps("mirror", mirror_storage)["text"], make_multiples(1, 6));
}

TEST_F(MirrorTest, FetchesLogsThatOnlyMirrorHas) {
  for (const std::int64_t last_step : {20, 30}) {
    fs::remove_all(root / "summaries");
    train_with_mirror({.hooks = {stop_at(last_step), rh::CsvLogHook("rare", rh::every_steps(10))},
                       .save_summaries = rh::every_steps(1),
                       .summary_dir = root / "summaries"});
  }
  EXPECT_EQ(read_tag_steps(mirror_directory)["loss"], make_multiples(1, 30));
  EXPECT_EQ(read_file(mirror_directory / "log.csv"), "step,\"rare\"\n7,7\n");
}

TEST_F(MirrorTest, FetchKeepsEditedCsvFileOfUser) {
  fs::create_directory(root / "summaries");
  for (const char* notes : {"first\n", "edited\n"}) {
    fs::remove_all(run_directory);
    write_file(root / "summaries" / "notes.csv", notes);
    train_with_mirror({.hooks = {stop_at(10)}, .summary_dir = root / "summaries"});
    EXPECT_EQ(read_file(root / "summaries" / "notes.csv"), notes);
  }
  EXPECT_EQ(read_file(mirror_directory / "notes.csv.abandoned"), "first\n");
}

TEST_F(MirrorTest, SecondMirrorReplacesUnreadableFirst) {
  const auto train_with_two_mirrors = [&] {
    return train_with_mirror({.hooks = {stop_at(10)},
                              .listeners = {rh::MirrorListener({"first", remote.get_storage()})}});
  };
  train_with_two_mirrors();
  fs::remove_all(run_directory);
  remote.inject_error("list", EIO);
  EXPECT_THAT(get_error_message<rh::IoError>(train_with_two_mirrors), HasSubstr("has no copy"));
  EXPECT_THAT(log.info_lines, Contains(HasSubstr("resumed from step 10")));
}

TEST_F(MirrorTest, ResumeFromFetchesBestStepOfThatCheckpoint) {
  const auto report_score = [](rh::SessionRunContext& context) {
    context.report("score", context.global_step() == 20 ? 9 : -context.global_step());
  };
  const auto train_until = [&](std::int64_t last_step, std::optional<std::int64_t> resume_from) {
    train_with_mirror(
        {.hooks = {stop_at(last_step), rh::on_after_run(rh::every_steps(10), report_score)},
         .keep_best = rh::KeepBest{"score"},
         .resume_from = resume_from});
  };
  train_until(40, std::nullopt);
  fs::remove_all(run_directory);
  train_until(20, 20);
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(10));
}

TEST_F(MirrorTest, InterruptedOverwriteInPlaceLosesNoLogs) {
  mirror_storage = {.in_place = true, .file_system = &remote};  // Overwrites are not atomic here.
  bool is_killed = true;
  for (int index = 0; is_killed && !HasFailure(); ++index) {
    const std::string name = std::to_string(index);
    mirror_directory = name;
    const auto run_job = [&](rh::HookList hooks, const char* directory) {
      hooks.append({stop_at(20), rh::CsvLogHook("rare", rh::every_steps(10))});
      train_with_mirror({.checkpoint_dir = root / name / directory,
                         .hooks = std::move(hooks),
                         .save_summaries = rh::every_steps(1)});
    };
    int write_count = 0;
    const auto kill_at_write = [&] {
      remote.interceptor = [&](std::string_view operation, std::string_view /*path*/) {
        if (operation == "write") ++write_count;
        return write_count > index ? std::make_error_code(std::errc::operation_canceled)
                                   : std::error_code();
      };
    };
    try {
      run_job({call_after_step(15, kill_at_write)}, "first");
      is_killed = false;
    } catch (const rh::IoError&) {
      remote.interceptor = {};
      run_job({}, "second");
      EXPECT_EQ(read_tag_steps(root / name / "second")["loss"], make_multiples(1, 20))
          << "write " << index;
    }
    remote.interceptor = {};
  }
}

/// tests/data/version-1-run is a directory that release 0.1 saved at steps 10 and 20.
class VersionOneRunTest : public MirrorTest {
 protected:
  void SetUp() override {
    for (const fs::path& directory : {run_directory, mirror_directory})
      fs::copy(fs::path(RUNHOOK_TEST_DATA) / "version-1-run", directory);
  }

  rh::Outcome count_steps(rh::TrainingOptions options) {
    std::int64_t count = 0;
    options.variables.track("count", count);
    options.listeners.add(rh::MirrorListener({mirror_directory}));
    options.save_checkpoint = rh::every_steps(10);
    options.save_summaries = rh::every_steps(1);
    options.max_to_keep = 2;
    const rh::Outcome outcome =
        train([&](rh::Step& step) { step.report("count", ++count); }, std::move(options));
    EXPECT_EQ(count, outcome.global_step);
    return outcome;
  }
};

TEST_F(VersionOneRunTest, ContinuesWithItsMirror) {
  count_steps({.hooks = {stop_at(20)}});
  count_steps({.hooks = {stop_at(40)}});
  EXPECT_THAT(list_mirror_steps(), ElementsAre(30, 40));
  EXPECT_EQ(read_tag_steps(mirror_directory)["count"], make_multiples(1, 40));
  EXPECT_THAT(log.warnings, IsEmpty());
}

TEST_F(VersionOneRunTest, ResumesOnWipedMachineAsClosedJob) {
  fs::remove_all(run_directory);
  EXPECT_EQ(count_steps({.hooks = {rh::StopAtStepHook({.num_steps = 5})}}).global_step, 25);
}

TEST_F(VersionOneRunTest, RecognizesMirrorWithoutCommonStep) {
  fs::remove(get_checkpoint_path(20));
  fs::remove(get_copy_path(10));
  EXPECT_EQ(count_steps({.hooks = {stop_at(0)}}).global_step, 20);
}

TEST_F(VersionOneRunTest, IsRejectedAsMirrorOfNewRun) {
  fs::remove_all(run_directory);
  train({.hooks = {stop_at(5)}});
  EXPECT_THROW(train_with_mirror({.hooks = {stop_at(5)}}), rh::ConfigError);
}

TEST_F(VersionOneRunTest, IsRejectedAsMirrorOfOtherVersionOneRun) {
  // Another valid file of release 0.1, at a step that the mirror also has.
  fs::remove(get_checkpoint_path(20));
  fs::remove(get_copy_path(10));
  fs::copy(get_checkpoint_path(10), get_checkpoint_path(20));
  EXPECT_THROW(count_steps({.hooks = {stop_at(0)}}), rh::ConfigError);
}

}  // namespace mirror_test
