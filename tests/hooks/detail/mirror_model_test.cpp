// Runs random sequences of jobs on two machines that share one mirror, and compares each job with
// a model that uses no code of the library.

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <runhook/runhook.hpp>
#include <string>
#include <vector>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/fake_clock.hpp"
#include "support/log_recorder.hpp"
#include "support/simulated_file_system.hpp"
#include "support/test_hooks.hpp"

namespace mirror_model_test {

constexpr std::int64_t max_to_keep = 3;

/// A `resume_from`. Its `id` is both the `resume_tag` and the increment of each later step.
struct Branch {
  std::int64_t step = 0;
  std::int64_t id = 0;
  friend bool operator==(const Branch&, const Branch&) = default;
};
using History = std::vector<Branch>;

bool is_prefix(const History& a, const History& b) {
  return a.size() <= b.size() && std::equal(a.begin(), a.end(), b.begin());
}

std::int64_t compute_weight(History history, std::int64_t step) {
  if (history.empty()) return step;
  const Branch branch = history.back();
  history.pop_back();
  return compute_weight(history, std::min(step, branch.step)) +
         std::max<std::int64_t>(step - branch.step, 0) * branch.id;
}

struct Volume {
  SimulatedFileSystem file_system;
  History history;

  Steps list_steps() { return list_checkpoint_steps("run", file_system.get_storage()); }

  /// The steps that `current`, which extends `history`, has not abandoned.
  Steps list_usable_steps(const History& current) {
    Steps steps = list_steps();
    for (std::size_t i = history.size(); i < current.size(); ++i)
      std::erase_if(steps, [&](std::int64_t step) { return step > current[i].step; });
    return steps;
  }

  std::map<std::string, std::string> read_files() const {
    std::map<std::string, std::string> files;
    for (const std::string& path : file_system.list_paths())
      files[path] = file_system.read_file(path);
    return files;
  }

  /// Checks every checkpoint, and that only rotation has removed any of `earlier_steps`.
  void verify_checkpoints(const Steps& earlier_steps) {
    const Steps steps = list_steps();
    for (const std::int64_t step : earlier_steps) {
      const auto newer_count =
          std::ranges::count_if(steps, [&](std::int64_t other) { return other > step; });
      EXPECT_TRUE(std::ranges::binary_search(steps, step) || newer_count >= max_to_keep)
          << "step " << step << " was lost";
    }
    for (const rh::Checkpoint& checkpoint :
         rh::list_checkpoints("run", file_system.get_storage())) {
      std::int64_t weight = -1;
      rh::Variables variables;
      variables.track("weight", weight);
      rh::Saver(variables, file_system.get_storage()).restore(checkpoint.path);
      EXPECT_EQ(weight, compute_weight(history, checkpoint.step)) << "step " << checkpoint.step;
    }
  }
};

struct Job {
  std::int64_t step_count = 0;
  bool is_killed = false;
  bool starts_in_outage = false;
  /// After this many steps the outage begins or ends.
  std::int64_t outage_toggle_count = -1;
  std::optional<Branch> branch{};
};

class MirrorModelTest : public testing::TestWithParam<unsigned> {
 protected:
  std::int64_t draw_below(std::int64_t limit) {
    return static_cast<std::int64_t>(random() % static_cast<unsigned>(limit));
  }

  /// Returns whether the last copy succeeded. `start_step` is set once the session has started.
  bool run_job(const Job& job, Volume& local, Volume& target, std::int64_t increment,
               std::optional<std::int64_t>& start_step) {
    bool is_offline = job.starts_in_outage;
    target.file_system.interceptor = [&](std::string_view /*operation*/,
                                         std::string_view /*path*/) {
      return std::error_code(is_offline ? EIO : 0, std::generic_category());
    };
    std::int64_t weight = 0;
    rh::Variables variables;
    variables.track("weight", weight);
    log = {};
    clock.time += 1s;
    bool is_copied = false;
    try {
      rh::Session session(
          {.checkpoint_dir = "run",
           .variables = variables,
           .save_checkpoint = rh::every_steps(2),
           .save_summaries = rh::every_steps(1),
           .max_to_keep = max_to_keep,
           .listeners = {rh::MirrorListener({"run", target.file_system.get_storage()})},
           .log = log.make_sink(),
           .clock = &clock,
           .resume_from = job.branch.transform([](Branch branch) { return branch.step; }),
           .storage = local.file_system.get_storage(),
           .resume_tag = job.branch ? std::to_string(job.branch->id) : ""});
      start_step = session.global_step();
      for (std::int64_t i = 0; i < job.step_count; ++i) {
        if (i == job.outage_toggle_count) is_offline = !is_offline;
        session.begin_step().report("weight", weight += increment);
        session.end_step();
      }
      if (job.is_killed) throw SimulatedCrash();
      session.close(rh::StopReason::preempted);
      is_copied = true;
    } catch (const SimulatedCrash&) {
      is_copied = false;
    } catch (const rh::Error& error) {
      error_message = error.what();
    }
    target.file_system.interceptor = {};
    return is_copied;
  }

  void expect_rejection(const Job& job, Volume& local, Volume& target, const std::string& message) {
    const Steps local_steps = local.list_steps();
    const auto target_files = target.read_files();
    std::optional<std::int64_t> start_step;
    run_job(job, local, target, 1, start_step);
    EXPECT_EQ(start_step, std::nullopt);
    EXPECT_THAT(error_message, HasSubstr(message));
    EXPECT_EQ(local.list_steps(), local_steps);
    EXPECT_TRUE(target.read_files() == target_files) << "the mirror was changed";
  }

  void run_and_verify_job(Job job, Volume& local, bool goes_back) {
    const bool is_empty = local.list_steps().empty();
    const bool is_diverged =
        !is_prefix(local.history, mirror.history) && !is_prefix(mirror.history, local.history);
    if (job.starts_in_outage && is_empty)
      return expect_rejection(job, local, mirror, "Input/output error");
    if (!job.starts_in_outage && is_diverged)
      return expect_rejection(job, local, mirror, "diverged");

    History history = job.starts_in_outage || is_prefix(mirror.history, local.history)
                          ? local.history
                          : mirror.history;
    Steps candidates = local.list_usable_steps(history);
    if (!job.starts_in_outage) candidates.append_range(mirror.list_usable_steps(history));
    std::int64_t expected_start = std::ranges::max(candidates);
    if (goes_back) {
      expected_start = candidates[static_cast<std::size_t>(draw_below(std::ssize(candidates)))];
      history.push_back(*(job.branch = Branch{expected_start, next_branch_id++}));
    }
    const Steps local_steps = local.list_usable_steps(history);
    const Steps mirror_steps = mirror.list_usable_steps(history);
    const auto mirror_files = mirror.read_files();

    std::optional<std::int64_t> start_step;
    const bool is_copied =
        run_job(job, local, mirror, history.empty() ? 1 : history.back().id, start_step);
    ASSERT_EQ(start_step, expected_start) << error_message;
    local.history = history;
    local.verify_checkpoints(local_steps);
    expect_unbroken_curve(local);
    if (!job.is_killed && !job.starts_in_outage && job.outage_toggle_count < 0) {
      EXPECT_TRUE(is_copied) << error_message;
    }
    if (is_copied) {
      EXPECT_EQ(mirror.list_steps().back(), expected_start + job.step_count);
    }
    if (mirror.read_files() == mirror_files) return;
    ASSERT_TRUE(is_prefix(mirror.history, history))
        << "a job of an abandoned branch changed the mirror";
    mirror.history = history;
    mirror.verify_checkpoints(mirror_steps);
    expect_unbroken_curve(mirror);
  }

  static void expect_unbroken_curve(Volume& volume) {
    const Steps steps = read_tag_steps("run", volume.file_system.get_storage())["weight"];
    EXPECT_GE(std::ssize(steps), volume.list_steps().back());
    EXPECT_EQ(steps, make_multiples(1, std::ssize(steps)))
        << fmt::format("{}", fmt::join(steps, " "));
  }

  std::mt19937 random{GetParam()};
  Volume mirror;
  FakeClock clock;
  LogRecorder log;
  std::string error_message;
  std::int64_t next_branch_id = 2;
};

TEST_P(MirrorModelTest, LosesNoCheckpointAndResumesCorrectly) {
  std::array machines{std::make_unique<Volume>(), std::make_unique<Volume>()};
  Volume other_run;
  Volume other_mirror;
  std::optional<std::int64_t> start_step;
  ASSERT_TRUE(run_job({.step_count = 9}, other_run, other_mirror, 1, start_step));
  ASSERT_TRUE(run_job({.step_count = 3}, *machines[0], mirror, 1, start_step));

  for (int index = 0; index < 100 && !HasFailure(); ++index) {
    SCOPED_TRACE("operation " + std::to_string(index));
    std::unique_ptr<Volume>& local = machines[draw_below(4) == 0 ? 1 : 0];
    const Job job{.step_count = draw_below(9),
                  .is_killed = draw_below(2) == 0,
                  .starts_in_outage = draw_below(3) == 0,
                  .outage_toggle_count = draw_below(3) == 0 ? draw_below(6) : -1};
    const std::int64_t operation = draw_below(10);
    if (operation == 0) {
      local = std::make_unique<Volume>();
    } else if (operation == 1 && !local->list_steps().empty()) {
      expect_rejection({}, *local, other_mirror, "another run");
    } else {
      run_and_verify_job(job, *local, operation > 7);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, MirrorModelTest, testing::Range(0U, 20U));

}  // namespace mirror_model_test
