// Injects a fault at each file operation of a run, and a second fault at each operation of the
// run that recovers from it.

#include <fmt/format.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <runhook/runhook.hpp>
#include <string_view>
#include <system_error>
#include <utility>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/fake_clock.hpp"
#include "support/manual_executor.hpp"
#include "support/simulated_file_system.hpp"
#include "support/steps.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"

namespace fault_injection_test {

using PersistedChanges = SimulatedFileSystem::PersistedChanges;

struct Fault {
  const char* name;
  std::errc error;
  /// The process terminates, so every later operation of the run also fails and has no effect.
  bool is_fatal = false;
  /// Set for a power failure.
  std::optional<PersistedChanges> persisted_changes{};
};

constexpr Fault full_disk{"ENOSPC", std::errc::no_space_on_device};
constexpr Fault io_error{"EIO", std::errc::io_error};
constexpr Fault interrupted_call{"EINTR", std::errc::interrupted};
constexpr Fault process_kill{"SIGKILL", std::errc::operation_canceled, true};
constexpr Fault power_failure{"power failure", std::errc::operation_canceled, true,
                              PersistedChanges::none};
constexpr Fault torn_write{"power failure with torn data", std::errc::operation_canceled, true,
                           PersistedChanges::entries_and_torn_data};
constexpr Fault reordered_removal{"power failure that persists only removals",
                                  std::errc::operation_canceled, true, PersistedChanges::removals};

constexpr std::int64_t last_step = 9;

#if defined(RUNHOOK_SAMPLE_FAULT_PAIRS)
constexpr int sampling_stride = 121;
#else
constexpr int sampling_stride = 1;
#endif

struct StorageConfig {
  bool is_write_once = false;
  bool has_mirror = false;
  /// With `async_save`, the number of steps after which the worker runs its next task.
  int steps_per_task = 0;
};

/// Runs the same training job repeatedly on one simulated file system.
class FaultInjectionHarness {
 public:
  explicit FaultInjectionHarness(StorageConfig config)
      : has_mirror_(config.has_mirror), steps_per_task_(config.steps_per_task) {
    file_system.is_write_once = config.is_write_once;
  }

  /// Runs the job with `fault` injected at the operation with index `fault_index`, or with no
  /// injection if that is negative. Returns whether the run reached that operation.
  bool run_with_fault(const Fault& fault, int fault_index) {
    int operation_count = 0;
    const auto is_terminated = [&] {
      return fault.is_fatal && fault_index >= 0 && operation_count > fault_index;
    };
    file_system.interceptor = [&](std::string_view /*operation*/, std::string_view /*path*/) {
      return operation_count++ == fault_index || is_terminated() ? std::make_error_code(fault.error)
                                                                 : std::error_code();
    };
    try {
      run_job([&](std::int64_t step) {
        if (!is_terminated()) acknowledged_step_ = step;
      });
    } catch (const rh::IoError& error) {
      EXPECT_GE(fault_index, 0) << "a run without an injected fault failed: " << error.what();
    }
    file_system.interceptor = {};
    if (fault.persisted_changes) file_system.simulate_power_failure(*fault.persisted_changes);
    return operation_count > fault_index;
  }

  /// Runs the job to `last_step`, simulates a power failure, and checks the model and all outputs.
  void verify_recovery() {
    static const ToyModel expected_model = ToyModel::train_for_steps(last_step);
    run_with_fault(power_failure, -1);
    EXPECT_EQ(model_, expected_model);
    expect_complete_output(directory_);
    if (has_mirror_) expect_complete_output("mirror");
    for (const std::string_view path : file_system.list_paths()) {
      const std::size_t prefix_index = path.find("ckpt");
      EXPECT_TRUE(prefix_index == std::string_view::npos ||
                  !path.substr(prefix_index).contains("partial"))
          << "temporary checkpoint file was not removed: " << path;
    }
  }

  void go_back_on_new_machine(std::int64_t step) {
    directory_ = "new/run";
    resume_from_ = acknowledged_step_ = step;
  }

  SimulatedFileSystem file_system;
  std::int64_t max_to_keep = 1;

 private:
  void run_job(const std::function<void(std::int64_t)>& on_save) {
    FakeClock clock;
    model_ = ToyModel();
    ManualExecutor executor;
    rh::Storage storage = file_system.get_storage();
    storage.executor = &executor;
    const auto step_fn = [&](rh::Step& step) {
      if (steps_per_task_ > 0 && step.global_step() % steps_per_task_ == 0)
        executor.run_queued_task();
      model_(step);
      clock.time += 1500ms;
    };
    const auto on_start = [this](rh::SessionRunContext& context) {
      EXPECT_GE(context.global_step(), acknowledged_step_)
          << "a checkpoint was lost after after_save was called for it";
      context.summaries().scalar("first", 1, 0);
      context.summaries().flush();
      context.summaries().scalar("second", 2, 0);
    };
    rh::HookList hooks{
        stop_at(last_step), rh::on_after_create_session(on_start),
        rh::EvaluationHook(rh::every_steps(3), [] { return rh::Metrics{{"score", 1}}; })};
    if (!file_system.is_write_once)
      hooks.add(rh::CsvLogHook({.names = {"score", "rare"}, .when = rh::every_steps(5)}));
    rh::ListenerList listeners{AfterSaveListener(on_save)};
    if (has_mirror_) listeners.add(rh::MirrorListener({"mirror", file_system.get_storage()}));
    rh::MonitoredTrainingSession(step_fn, {.checkpoint_dir = directory_,
                                           .variables = model_.get_variables(),
                                           .hooks = std::move(hooks),
                                           .save_checkpoint = rh::every_steps(4),
                                           .save_summaries = rh::every_steps(1),
                                           .max_to_keep = max_to_keep,
                                           .listeners = std::move(listeners),
                                           .log = [](rh::LogLevel, std::string_view) {},
                                           .clock = &clock,
                                           .resume_from = resume_from_,
                                           .storage = storage,
                                           .async_save = steps_per_task_ > 0})
        .train();
  }

  // Uses EXPECT_EQ, which is much cheaper than matchers and formats its message only on failure.
  void expect_complete_output(const fs::path& directory) {
    const rh::Storage storage = file_system.get_storage();
    TagSteps tag_steps = read_tag_steps(directory, storage);
    EXPECT_EQ(tag_steps["loss"], make_multiples(1, last_step)) << directory;
    EXPECT_EQ(tag_steps["rare"], Steps{7}) << directory;
    for (const char* tag : {"description", "first", "second"})
      EXPECT_EQ(tag_steps[tag], Steps{0}) << tag << " in " << directory;
    EXPECT_EQ(read_tag_steps(directory / "eval", storage)["score"], (Steps{3, 6, 9})) << directory;
    EXPECT_THAT(list_checkpoint_steps(directory, storage), Contains(last_step)) << directory;
    if (file_system.is_write_once) return;
    EXPECT_EQ(file_system.read_file(directory / "log.csv"),
              "step,\"score\",\"rare\"\n3,1,\n7,,7\n9,1,\n")
        << directory;
  }

  bool has_mirror_;
  int steps_per_task_;
  fs::path directory_ = "job/run";
  std::optional<std::int64_t> resume_from_;
  ToyModel model_;
  std::int64_t acknowledged_step_ = 0;
};

/// Calls `scenario`, and returns whether the current test is still free of failures.
template <class Scenario>
bool run_scenario(const Scenario& scenario) {
  EXPECT_NO_THROW(scenario());
  return !testing::Test::HasFailure();
}

/// Injects each kind of fault at every operation.
void test_single_faults(StorageConfig config) {
  int point_count = 0;
  for (const Fault& fault : {full_disk, io_error, interrupted_call, process_kill, power_failure,
                             torn_write, reordered_removal}) {
    bool is_injected = true;
    for (int index = 0; is_injected; ++index) {
      ASSERT_TRUE(run_scenario([&] {
        FaultInjectionHarness harness(config);
        is_injected = harness.run_with_fault(fault, index);
        if (!is_injected) return;
        harness.verify_recovery();
        ++point_count;
      })) << fault.name
          << " at operation " << index;
    }
  }
  fmt::print("{} fault points\n", point_count);
  EXPECT_GT(point_count, 500);
}

/// Injects `first` and then, after a restart, `second`, at one in `stride * sampling_stride` pairs
/// of operations.
void test_fault_pairs(const Fault& first, const Fault& second, StorageConfig config = {},
                      int stride = 1) {
  stride *= sampling_stride;
  int pair_count = 0;
  for (int first_index = 0; FaultInjectionHarness(config).run_with_fault(first, first_index);
       ++first_index) {
    bool is_injected = true;
    // The offset varies with `first_index`, so that sampling covers every value of `second_index`.
    for (int second_index = first_index * 37 % stride; is_injected; second_index += stride) {
      ASSERT_TRUE(run_scenario([&] {
        FaultInjectionHarness harness(config);
        harness.run_with_fault(first, first_index);
        is_injected = harness.run_with_fault(second, second_index);
        if (!is_injected) return;
        harness.verify_recovery();
        ++pair_count;
      })) << first.name
          << " at operation " << first_index << ", then " << second.name << " at operation "
          << second_index;
    }
  }
  fmt::print("{} pairs of fault points\n", pair_count);
  EXPECT_GT(pair_count, 50);
}

TEST(SingleFaultTest, RecoversAtEveryOperation) { test_single_faults({}); }

TEST(SingleFaultTest, RecoversAtEveryOperationOnWriteOnceStorage) {
  test_single_faults({.is_write_once = true});
}

TEST(SingleFaultTest, RecoversAtEveryOperationWithMirror) {
  test_single_faults({.has_mirror = true});
}

TEST(SingleFaultTest, RecoversAtEveryOperationWithFastWorker) {
  test_single_faults({.has_mirror = true, .steps_per_task = 1});
}

TEST(SingleFaultTest, RecoversAtEveryOperationWithSlowWorker) {
  test_single_faults({.has_mirror = true, .steps_per_task = 7});
}

TEST(SingleFaultTest, RecoversAtEveryOperationWithWorkerOnWriteOnceStorage) {
  test_single_faults({.is_write_once = true, .steps_per_task = 3});
}

TEST(SingleFaultTest, RecoversWithShortTransfers) {
  FaultInjectionHarness harness({.has_mirror = true});
  harness.file_system.max_transfer_bytes = 7;
  ASSERT_TRUE(harness.run_with_fault(process_kill, 1000));
  harness.verify_recovery();
}

/// Goes back to step 4 on a wiped machine, with a fault at each operation of that job.
TEST(SingleFaultTest, RecoversAtEveryOperationOfFetchAndResumeFrom) {
  for (const Fault& fault : {io_error, process_kill, torn_write}) {
    bool is_injected = true;
    for (int index = 0; is_injected; ++index) {
      ASSERT_TRUE(run_scenario([&] {
        FaultInjectionHarness harness({.has_mirror = true});
        harness.max_to_keep = 0;
        harness.run_with_fault(fault, -1);
        harness.go_back_on_new_machine(4);
        is_injected = harness.run_with_fault(fault, index);
        harness.verify_recovery();
      })) << fault.name
          << " at operation " << index;
    }
  }
}

TEST(FaultPairTest, RecoversFromKillThenPowerFailure) {
  test_fault_pairs(process_kill, power_failure);
}

TEST(FaultPairTest, RecoversFromTornWriteThenKill) { test_fault_pairs(torn_write, process_kill); }

TEST(FaultPairTest, RecoversFromIoErrorThenReorderedRemoval) {
  test_fault_pairs(io_error, reordered_removal);
}

TEST(FaultPairTest, RecoversFromKillThenFullDisk) { test_fault_pairs(process_kill, full_disk); }

TEST(FaultPairTest, RecoversFromKillThenKillOnWriteOnceStorage) {
  test_fault_pairs(process_kill, process_kill, {.is_write_once = true});
}

TEST(FaultPairTest, RecoversFromTornWriteThenKillWithMirror) {
  test_fault_pairs(torn_write, process_kill, {.has_mirror = true}, 11);
}

TEST(FaultPairTest, RecoversFromKillThenPowerFailureWithWorker) {
  test_fault_pairs(process_kill, power_failure, {.steps_per_task = 3}, 3);
}

}  // namespace fault_injection_test
