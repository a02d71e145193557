#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/files.hpp"
#include "support/manual_executor.hpp"
#include "support/memory_object_store.hpp"
#include "support/steps.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace object_store_test {

class ObjectMirrorTest : public TrainingFixture {
 protected:
  rh::TrainingOptions make_options(std::int64_t last_step, rh::TrainingOptions options = {}) {
    options.hooks.append({stop_at(last_step), rh::CsvLogHook("loss", rh::every_steps(1))});
    if (!options.save_checkpoint) options.save_checkpoint = rh::every_steps(4);
    options.save_summaries = rh::every_steps(1);
    if (!options.max_to_keep) options.max_to_keep = 2;
    options.listeners.add(rh::MirrorListener({.store = store}));
    return options;
  }

  /// Checks the session's directory, and a plain copy of the store.
  void expect_complete_run(std::int64_t last_step) {
    EXPECT_EQ(model, ToyModel::train_for_steps(last_step));
    fs::remove_all(root / "copy");
    store->copy_to_directory(root / "copy");
    for (const fs::path& directory : {run_directory, root / "copy"}) {
      EXPECT_EQ(read_tag_steps(directory)["loss"], make_multiples(1, last_step)) << directory;
      EXPECT_EQ(std::ranges::count(read_file(directory / "log.csv"), '\n'), last_step + 1)
          << directory;
      EXPECT_THAT(list_checkpoint_steps(directory), Contains(last_step)) << directory;
    }
  }

  std::shared_ptr<MemoryObjectStore> store = std::make_shared<MemoryObjectStore>();
};

TEST_F(ObjectMirrorTest, EmptyDiskResumesFromTheStore) {
  Eigen::VectorXf large = Eigen::VectorXf::Ones(1'500'000);
  rh::Variables variables = model.get_variables();
  variables.track("large", large);
  EXPECT_THROW(train(make_options(20, {.variables = variables, .hooks = {crash_at(10)}})),
               SimulatedCrash);
  fs::remove_all(run_directory);
  large.setZero();
  train(make_options(20, {.variables = variables}));
  EXPECT_THAT(log.info_lines, Contains("fetched step 8 from the mirror memory:bucket/run"));
  EXPECT_TRUE(large.isOnes());
  expect_complete_run(20);
  EXPECT_THAT(list_checkpoint_steps(root / "copy"), ElementsAre(16, 20));
  EXPECT_THAT(log.warnings, IsEmpty());
}

TEST_F(ObjectMirrorTest, KillBeforeAnyRequestLosesNothingThatWasCopied) {
  for (const bool is_async : {false, true}) {
    bool is_killed = true;
    for (std::size_t index = 1; is_killed; ++index) {
      store = std::make_shared<MemoryObjectStore>();
      ManualExecutor executor;
      is_killed = false;
      store->interceptor = [&](std::string_view /*method*/, std::string_view /*key*/) {
        is_killed = store->request_count >= index;
        if (is_killed) throw SimulatedCrash();
      };
      for (const std::int64_t last_step : {5, 9}) {
        fs::remove_all(run_directory);
        try {
          train(make_options(last_step,
                             {.storage = {.executor = &executor}, .async_save = is_async}));
        } catch (const SimulatedCrash&) {
          break;
        }
      }
      store->interceptor = {};
      fs::remove_all(run_directory);
      train(make_options(9));
      expect_complete_run(9);
      ASSERT_FALSE(HasFailure()) << "request " << index << ", async_save " << is_async;
    }
  }
}

TEST_F(ObjectMirrorTest, JobsThatAreKilledBeforeTheFirstUploadLeaveAUsableStore) {
  const auto train_on_empty_disk = [&](std::size_t request_limit, std::string_view fatal_key) {
    bool is_killed = false;
    store->request_count = 0;
    store->interceptor = [&](std::string_view /*method*/, std::string_view key) {
      is_killed = is_killed || store->request_count > request_limit || key == fatal_key;
      if (is_killed) throw SimulatedCrash();
    };
    fs::remove_all(run_directory);
    try {
      train(make_options(1));
    } catch (const SimulatedCrash&) {
      return false;
    }
    return !is_killed;
  };
  bool is_finished = false;
  for (std::size_t request_limit = 0; !is_finished; ++request_limit) {
    store->objects.clear();
    ASSERT_FALSE(train_on_empty_disk(1000, "ckpt-00000000.safetensors"));
    is_finished = train_on_empty_disk(request_limit, "none");
    ASSERT_TRUE(train_on_empty_disk(1000, "none"));
    expect_complete_run(1);
    ASSERT_FALSE(HasFailure()) << "after " << request_limit << " requests";
  }
}

TEST_F(ObjectMirrorTest, OutageIsMadeUpAtALaterSave) {
  const auto step_fn = [&](rh::Step& step) {
    model(step);
    store->interceptor = {};
    if (step.global_step() > 4 && step.global_step() < 13)
      store->interceptor = [](std::string_view, std::string_view) {
        throw rh::IoError("no route");
      };
  };
  train(step_fn, make_options(18));
  EXPECT_THAT(log.warnings, Contains(HasSubstr("will be retried: no route")));
  expect_complete_run(18);
}

TEST_F(ObjectMirrorTest, UnreadableStoreIsNeverTakenForAnEmptyOne) {
  store->interceptor = [](std::string_view, std::string_view) { throw rh::IoError("no route"); };
  EXPECT_THROW(train(make_options(4)), rh::IoError);
  EXPECT_THAT(list_checkpoint_steps(run_directory), IsEmpty());
}

TEST_F(ObjectMirrorTest, DeniedRequestFailsAtTheStartEvenWithALocalCheckpoint) {
  train(make_options(4));
  for (const std::string_view denied : {"list", "get", "put", "remove"}) {
    store->interceptor = [&](std::string_view method, std::string_view /*key*/) {
      if (method == denied) throw rh::ConfigError("access is denied");
    };
    EXPECT_THROW(train(make_options(8)), rh::ConfigError) << denied;
  }
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 4));
}

TEST_F(ObjectMirrorTest, DamagedObjectFallsBackAndIsQuarantined) {
  train(make_options(8));
  store->objects.at("ckpt-00000008.safetensors").back() ^= 1;
  fs::remove_all(run_directory);
  train(make_options(9));
  EXPECT_THAT(log.info_lines, Contains(HasSubstr("fetched step 4")));
  EXPECT_TRUE(store->objects.contains("ckpt-00000008.safetensors.damaged"));
  expect_complete_run(9);
}

TEST_F(ObjectMirrorTest, GoingBackAbandonsLaterObjects) {
  train(make_options(12, {.max_to_keep = 0}));
  fs::remove_all(run_directory);
  train(make_options(6, {.max_to_keep = 0, .resume_from = 4}));
  EXPECT_TRUE(store->objects.contains("ckpt-00000012.safetensors.abandoned"));
  expect_complete_run(6);
}

TEST_F(ObjectMirrorTest, AnotherRunIsRefusedAndKeepsItsOwner) {
  train({.hooks = {stop_at(1)}});
  train(make_options(4, {.checkpoint_dir = root / "other"}));
  const auto objects = store->objects;
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] { train(make_options(4)); }),
              HasSubstr("holds another run"));
  EXPECT_EQ(store->objects, objects);
}

TEST_F(ObjectMirrorTest, EarlierJobStopsBeforeItsNextChange) {
  for (const bool is_async : {false, true}) {
    store = std::make_shared<MemoryObjectStore>();
    fs::remove_all(root);
    ManualExecutor executor;
    decltype(store->objects) objects_of_later_job;
    const auto step_fn = [&](rh::Step& step) {
      model(step);
      executor.run_all_tasks();
      if (step.global_step() != 5) return;
      ToyModel later;
      rh::MonitoredTrainingSession(
          later, apply_defaults(make_options(6, {.checkpoint_dir = root / "later"}),
                                later.get_variables()))
          .train();
      objects_of_later_job = store->objects;
    };
    EXPECT_THAT(get_error_message<rh::TakeoverError>([&] {
                  train(step_fn, make_options(100, {.storage = {.executor = &executor},
                                                    .async_save = is_async}));
                }),
                HasSubstr("has taken over the mirror memory:bucket/run"));
    EXPECT_EQ(store->objects, objects_of_later_job);
    EXPECT_EQ(list_checkpoint_steps(run_directory).back(), 8);
  }
}

TEST_F(ObjectMirrorTest, JobThatCannotResumeDoesNotStopTheRunningOne) {
  const auto step_fn = [&](rh::Step& step) {
    model(step);
    if (step.global_step() != 5) return;
    int other = 0;
    rh::Variables variables;
    variables.track("other", other);
    EXPECT_THROW(
        rh::Session(apply_defaults(make_options(6, {.checkpoint_dir = root / "later"}), variables)),
        rh::CheckpointError);
  };
  train(step_fn, make_options(12));
  expect_complete_run(12);
}

TEST_F(ObjectMirrorTest, JobThatStartedInAnOutageYieldsToALaterOne) {
  train(make_options(4));
  store->interceptor = [](std::string_view, std::string_view) { throw rh::IoError("no route"); };
  const auto step_fn = [&](rh::Step& step) {
    model(step);
    if (step.global_step() != 5) return;
    store->interceptor = {};
    rh::system_clock().sleep_for(50ms);  // The wall clock advances in ticks.
    ToyModel later;
    rh::MonitoredTrainingSession(
        later,
        apply_defaults(make_options(6, {.checkpoint_dir = root / "later"}), later.get_variables()))
        .train();
  };
  EXPECT_THROW(train(step_fn, make_options(100)), rh::TakeoverError);
}

TEST_F(ObjectMirrorTest, KeyCannotLeadOutOfTheRunsDirectory) {
  train(make_options(4));
  store->objects["../events.out.tfevents.1.runhook-subrun"] = "x";
  fs::remove_all(run_directory);
  train(make_options(4));
  EXPECT_EQ(std::distance(fs::directory_iterator(root), {}), 1);
}

/// Its CSV log has 20 kB for each save.
class LongRunTest : public ObjectMirrorTest {
 protected:
  void train_until(std::int64_t crash_step, const fs::path& directory, bool has_mirror = true) {
    rh::TrainingOptions options{.checkpoint_dir = directory,
                                .hooks = {stop_at(400'000), crash_at(crash_step),
                                          rh::CsvLogHook("loss", rh::every_steps(1))},
                                .save_checkpoint = rh::every_steps(1000)};
    if (has_mirror) options.listeners.add(rh::MirrorListener({.store = store}));
    try {
      train([](rh::Step& step) { step.report("loss", 1.0 / 3); }, std::move(options));
    } catch (const SimulatedCrash&) {
      fs::remove_all(run_directory);
    }
  }
};

TEST_F(LongRunTest, UploadsGrowLinearlyAndTheLogStaysWhole) {
  train_until(160'000, run_directory);
  const std::size_t first_size = std::exchange(store->uploaded_size, 0);
  const std::size_t first_count = std::exchange(store->request_count, 0);
  train_until(320'000, run_directory);
  EXPECT_LT(store->uploaded_size, first_size * 5 / 4);
  EXPECT_LT(store->request_count, first_count * 5 / 4);
  EXPECT_LT(first_count, 160U * 10);

  store->copy_to_directory(root / "copy");
  train_until(-1, root / "copy", false);
  train_until(-1, run_directory);
  const std::string rows = read_file(run_directory / "log.csv");
  EXPECT_EQ(std::ranges::count(rows, '\n'), 400'001);
  EXPECT_TRUE(read_file(root / "copy/log.csv") == rows);
  EXPECT_TRUE(store->objects.at("log.csv") == rows);
  EXPECT_THAT(log.warnings, IsEmpty());
}

TEST(RcloneStoreTest, NameOmitsTheParametersOfAConnectionString) {
  EXPECT_EQ(rh::RcloneStore({R"(:s3,endpoint="http://a:1",secret_access_key=hidden:bucket/run/)"})
                .get_name(),
            ":s3:bucket/run");
  EXPECT_EQ(rh::RcloneStore({"s3:bucket/a,b"}).get_name(), "s3:bucket/a,b");
}

TEST(RcloneStoreTest, UnquotedColonInAParameterIsRefusedWithoutShowingIt) {
  for (const char* remote : {":s3,endpoint=http://a:1,secret_access_key=hidden:bucket/run",
                             "sftp,pass=a:hidden:directory"})
    EXPECT_THAT(get_error_message<rh::ConfigError>([&] { rh::RcloneStore({remote}); }),
                AllOf(HasSubstr("put quotes"), testing::Not(HasSubstr("hidden"))));
}

TEST(RcloneStoreTest, PathIsNormalized) {
  EXPECT_EQ(rh::RcloneStore({"s3:bucket//a/./b/../12:00//"}).get_name(), "s3:bucket/a/12:00");
  EXPECT_EQ(rh::RcloneStore({"sftp:/data/run"}).get_name(), "sftp:/data/run");
}

TEST(RcloneStoreTest, RemoteNeedsAPath) {
  for (const char* remote : {"", "bucket/run", "s3:", "s3:/", ":s3"})
    EXPECT_THROW(rh::RcloneStore({remote}), rh::ConfigError) << remote;
}

TEST(RcloneStoreTest, MissingProgramIsNamed) {
  rh::RcloneStore store({.remote = "s3:bucket", .program = "runhook-no-such-program"});
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] { store.list_objects(); }),
              AllOf(HasSubstr("runhook-no-such-program"), HasSubstr("Install rclone")));
}

}  // namespace object_store_test
