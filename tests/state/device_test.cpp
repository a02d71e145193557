#include <cstdint>
#include <numeric>
#include <string>
#include <vector>
#include "support/host_device.hpp"
#include "support/manual_executor.hpp"
#include "support/simulated_file_system.hpp"

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/files.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/thread_ranks.hpp"
#include "support/training_fixture.hpp"

namespace device_test {

struct SaveMode : NamedCase {
  bool async_save = false;
  bool snapshot_on_device = false;
  int thread_count = 1;
  bool in_place = false;
};

class DeviceTest : public TrainingFixture {
 protected:
  rh::Variables get_variables() {
    rh::Variables variables = model.get_variables();
    variables.track("large", device.make_variable(large));
    variables.track("small", device.make_variable(small));
    variables.track("empty", device.make_variable(empty));
    variables.track_group(
        "group",
        [&](rh::GroupWriter& writer) { writer.write("x", *device.make_variable(grouped)); },
        [&](rh::GroupReader& reader) { reader.read("x", *device.make_variable(grouped)); });
    return variables;
  }

  HostDevice device;
  std::vector<float> large = std::vector<float>(2'300'001);  // Three pieces.
  std::vector<float> small = std::vector<float>(3);
  std::vector<float> grouped = std::vector<float>(5);
  std::vector<float> empty;
};

class DeviceModeTest : public Parameterized<DeviceTest, SaveMode> {
 protected:
  rh::TrainingOptions make_options(std::int64_t last_step) {
    const SaveMode& mode = GetParam();
    return {.variables = get_variables(),
            .hooks = {stop_at(last_step)},
            .save_checkpoint = rh::every_steps(1),
            .storage = {.in_place = mode.in_place, .thread_count = mode.thread_count},
            .async_save = mode.async_save,
            .snapshot_on_device = mode.snapshot_on_device};
  }
};

TEST_P(DeviceModeTest, SaveWaitsForQueuedWorkAndResumesExactly) {
  const auto update = [&] {
    std::iota(large.begin(), large.end(), 1.0F);
    small[2] = grouped[4] = 7;
  };
  train([&](rh::Step& /*step*/) { device.queued_kernels.emplace_back(update); }, make_options(1));
  const std::vector<float> expected = large;
  ASSERT_EQ(expected.back(), 2'300'001);

  // Work that was queued before the restore must not overwrite it.
  device.queued_kernels.emplace_back([&] { std::ranges::fill(large, 0.0F); });
  small[2] = grouped[4] = 0;
  train(do_nothing, make_options(1));
  device.synchronize();
  EXPECT_TRUE(large == expected);
  EXPECT_EQ(small[2], 7);
  EXPECT_EQ(grouped[4], 7);
}

TEST_P(DeviceModeTest, GroupMayReuseItsMemory) {
  rh::TrainingOptions options = make_options(0);
  options.variables.track_group(
      "reused",
      [&](rh::GroupWriter& writer) {
        std::vector<float> scratch(1);
        for (const int value : {1, 2}) {
          device.queued_kernels.emplace_back([&] { scratch[0] = static_cast<float>(value); });
          writer.write(std::to_string(value), *device.make_variable(scratch));
          device.synchronize();
        }
      },
      [](rh::GroupReader& /*reader*/) {});
  train(do_nothing, std::move(options));
  std::vector<float> first(1);
  rh::Variables variables;
  variables.track("reused/1", first);
  rh::Saver(variables).restore(run_directory);
  EXPECT_THAT(first, ElementsAre(1));
}

TEST_P(DeviceModeTest, NonFiniteValueIsNotSaved) {
  const auto diverge = [&](rh::Step& /*step*/) {
    large[2'000'000] = static_cast<float>(quiet_nan);
  };
  EXPECT_THAT(get_error_message<rh::NonFiniteError>([&] { train(diverge, make_options(1)); }),
              HasSubstr("\"large\" is nan at [2000000]"));
}

INSTANTIATE_TEST_SUITE_P(Modes, DeviceModeTest,
                         testing::Values(SaveMode{{"Synchronous"}},
                                         SaveMode{{"Threads"}, false, false, 3},
                                         SaveMode{{"InPlace"}, false, false, 3, true},
                                         SaveMode{{"Async"}, true},
                                         SaveMode{{"OnDevice"}, true, true, 2}),
                         GetCaseName());

TEST_F(DeviceTest, SnapshotOnDeviceHoldsTheEarlierValues) {
  ManualExecutor executor;
  small[0] = 1;
  rh::Session session(apply_defaults({.variables = get_variables(),
                                      .storage = {.executor = &executor},
                                      .async_save = true,
                                      .snapshot_on_device = true}));
  small[0] = 2;
  session.close();
  rh::Saver(get_variables()).restore(get_checkpoint_path(0));
  EXPECT_EQ(small[0], 1);
}

TEST_F(DeviceTest, ThousandSavesReuseOneSnapshot) {
  SimulatedFileSystem file_system;
  ManualExecutor executor;
  rh::Variables variables;
  variables.track("small", device.make_variable(small));
  train(do_nothing, {.checkpoint_dir = "run",
                     .variables = variables,
                     .hooks = {stop_at(1000)},
                     .save_checkpoint = rh::every_steps(1),
                     .storage = {.file_system = &file_system, .executor = &executor},
                     .async_save = true});
  EXPECT_EQ(device.allocation_count, 2);  // The other is the pinned buffer of the stream.
}

TEST_F(DeviceTest, SnapshotThatDoesNotFitIsSavedSynchronously) {
  ManualExecutor executor;
  device.max_allocation_size = rh::Device::Staging::buffer_size;
  rh::Session session(apply_defaults(
      {.variables = get_variables(), .storage = {.executor = &executor}, .async_save = true}));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0));
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("not enough memory for the snapshot")));
  session.close();
}

TEST_F(DeviceTest, OneRankMaySaveSynchronously) {
  const auto run_rank = [&](rh::Coordinator& coordinator) {
    HostDevice own_device;
    if (coordinator.rank() == 1) own_device.max_allocation_size = rh::Device::Staging::buffer_size;
    std::vector<float> weights = large;
    std::vector<std::vector<std::string>> history;
    rh::Variables variables;
    variables.track("weights", own_device.make_variable(weights));
    variables.track("history", history);
    rh::MonitoredTrainingSession(
        [&](rh::Step& /*step*/) {
          history.emplace_back(1);
          history[0].emplace_back("x");
        },
        {.checkpoint_dir = run_directory,
         .variables = variables,
         .hooks = {stop_at(3)},
         .save_checkpoint = rh::every_steps(1),
         .coordinator = &coordinator,
         .log = [](rh::LogLevel, std::string_view) {},
         .async_save = true})
        .train();
  };
  EXPECT_THAT(run_on_ranks(2, run_rank), testing::Each(""));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 1, 2, 3));
}

TEST_F(DeviceTest, DamagedFileFallsBackToTheOlderOne) {
  const auto increment = [&](rh::Step& /*step*/) { large.back() += 1; };
  train(
      increment,
      {.variables = get_variables(), .hooks = {stop_at(2)}, .save_checkpoint = rh::every_steps(1)});
  std::string bytes = read_file(get_checkpoint_path(2));
  bytes.at(5'000'000) ^= 1;
  write_file(get_checkpoint_path(2), bytes);
  EXPECT_EQ(restore_model({.variables = get_variables()}), 1);
  EXPECT_EQ(large.back(), 1);
  EXPECT_EQ(std::ranges::count(large, 0.0F), 2'300'000);
}

TEST_F(DeviceTest, WarmStartConvertsOnTheWay) {
  std::vector<Eigen::half> halves{Eigen::half(1), Eigen::half(2), Eigen::half(3)};
  rh::Variables source;
  source.track("small", halves);
  rh::Saver(source).save(root / "halves.safetensors");
  restore_model(
      {.variables = get_variables(), .warm_start = rh::WarmStart{root / "halves.safetensors"}});
  EXPECT_THAT(small, ElementsAre(1, 2, 3));
}

TEST_F(DeviceTest, NullPointerIsRefused) {
  EXPECT_THROW(rh::DeviceVariable({&device, nullptr}, {rh::DType::f32, {3}}), rh::ConfigError);
}

}  // namespace device_test
