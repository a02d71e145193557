#include <runhook/runhook.hpp>
#include <vector>

#include "loops.hpp"

namespace rh = runhook;

namespace bench {
namespace {

#if defined(RUNHOOK_SEPARATE_COMPILATION)
constexpr std::string_view mode_suffix = " (compiled)";
#else
constexpr std::string_view mode_suffix = " (header-only)";
#endif

constexpr std::int64_t unreached_step = std::int64_t{1} << 50;

struct FetchLossHook : rh::SessionRunHook {
  void before_run(rh::SessionRunContext& /*context*/, rh::SessionRunArgs& args) override {
    args.fetch("loss");
  }
  void after_run(rh::SessionRunContext& /*context*/, const rh::SessionRunValues& values) override {
    benchmark::DoNotOptimize(values.scalar("loss"));
  }
};

struct BenchmarkCase {
  std::string name{};
  double target = 0;
  rh::HookList hooks{};
  double report_count = 1;
  std::int64_t summary_period = unreached_step;
};

/// Adds the five main hooks and the step counter to those of `config`, in an empty directory.
rh::TrainingOptions create_options(const BenchmarkRunner& runner, BenchmarkCase& config,
                                   double& weight, std::int64_t last_step) {
  std::filesystem::remove_all(runner.scratch_directory / "steps");
  rh::Variables variables;
  variables.track("weight", weight);
  config.hooks.append({rh::StopAtStepHook({.last_step = last_step}), rh::NanTensorHook("loss"),
                       rh::LoggingTensorHook("loss", rh::every_steps(unreached_step))});
  return {.checkpoint_dir = runner.scratch_directory / "steps",
          .variables = variables,
          .hooks = std::move(config.hooks),
          .save_summaries = rh::every_steps(config.summary_period),
          .log = [](rh::LogLevel, std::string_view) {}};
}

/// Times a functor that reports "loss" and calls `report_extra_values`.
template <class Report>
void time_steps(const BenchmarkRunner& runner, BenchmarkCase config, Report report_extra_values) {
  config.name += mode_suffix;
  if (!runner.is_selected(config.name)) return;
  double weight = 0;
  const auto step_fn = [&](rh::Step& step) {
    step.report("loss", weight += 1);
    report_extra_values(step);
  };
  rh::MonitoredTrainingSession session(step_fn,
                                       create_options(runner, config, weight, unreached_step));
  runner.compare(repeat_work(
                     config.name, [&] { session.run(); }, config.report_count),
                 make_clock_baseline(), config.target);
  session.close();
}

/// Times the fast path in a range-for loop. A `break` would fail the session, so each trial runs a
/// session to its end, and excludes the first and last steps, at which hooks are due.
void time_range_for_loop(const BenchmarkRunner& runner, double target) {
  constexpr std::int64_t step_count = 1 << 19;
  constexpr std::int64_t margin = 16;
  const auto run_session = [&] {
    BenchmarkCase config;
    double weight = 0;
    std::vector<std::chrono::steady_clock::time_point> times;
    rh::Session session(create_options(runner, config, weight, step_count + 2 * margin));
    for (rh::Step& step : session.steps()) {
      step.report("loss", weight += 1);
      if ((step.global_step() & (step_count - 1)) == margin) [[unlikely]]
        times.push_back(std::chrono::steady_clock::now());
    }
    session.close();
    return std::chrono::duration<double>(times.at(1) - times.at(0)).count();
  };
  runner.compare({.name = fmt::format("step: fast path, range-for{}", mode_suffix),
                  .units = step_count,
                  .run_and_measure = run_session},
                 make_clock_baseline(), target);
}

void time_hooks(const BenchmarkRunner& runner, BenchmarkCase config) {
  time_steps(runner, std::move(config), [](rh::Step& /*step*/) {});
}

rh::HookList repeat_hooks(int count, const std::function<rh::HookList()>& make_hooks) {
  rh::HookList hooks;
  for (int i = 0; i < count; ++i) hooks.append(make_hooks());
  return hooks;
}

void run_step_benchmarks(const BenchmarkRunner& runner) {
  time_hooks(runner, {"step: fast path", 0.6});
  time_range_for_loop(runner, 0.6);
  time_hooks(runner, {.name = "step: summaries every 100", .summary_period = 100});
  time_hooks(runner, {"step: with a signal hook and a feed",
                      0,
                      {rh::StopOnSignalHook(), rh::FeedFnHook("rate", rh::warm_up(1, 1.0))}});
  time_hooks(runner, {"step: one hook that reads every step", 0, {FetchLossHook()}});
  time_hooks(runner, {"step: with an empty evaluation",
                      0,
                      {rh::EvaluationHook(rh::every_steps(1), [] { return rh::Metrics(); })}});
  time_hooks(runner, {"step: 50 hooks that read every step", 0,
                      repeat_hooks(50, [] { return FetchLossHook(); })});
  time_hooks(runner, {"step: 50 inactive hooks", 0, repeat_hooks(50, [] {
                        return rh::on_after_run(rh::every_steps(unreached_step),
                                                [](rh::SessionRunContext&) {});
                      })});
  time_hooks(
      runner,
      {"step: a CSV row each", 0, {rh::CsvLogHook({.names = "loss", .when = rh::every_steps(1)})}});

  time_steps(
      runner,
      {.name = "step: each of 10 literal names, all included", .target = 0.15, .report_count = 10},
      [](rh::Step& step) {
        step.report("accuracy", 1);
        step.report("precision", 2);
        step.report("recall", 3);
        step.report("f1", 4);
        step.report("gradient_norm", 5);
        step.report("learning_rate", 6);
        step.report("weight_decay", 7);
        step.report("layer_1/activation_mean", 8);
        step.report("layer_2/activation_mean", 9);
      });
  time_steps(runner, {"step: with one accumulated number"},
             [](rh::Step& step) { step.accumulate("mean", 1); });
  time_steps(runner, {.name = "step: each of 100 calls of accumulate", .report_count = 100},
             [](rh::Step& step) {
               for (int i = 1; i <= 100; ++i) step.accumulate("mean", i, i);
             });
  std::vector<std::string> names(999);
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = fmt::format("layer_{}/norm", i);
  time_steps(runner,
             {.name = "step: each of 1,000 run-time names", .target = 0.15, .report_count = 1000},
             [&](rh::Step& step) {
               for (const std::string& name : names) step.report(name, 1);
             });

  const rh::BatchSampler sampler({.examples = 100'000'000, .batch_size = 256});
  runner.compare(
      repeat_work(
          fmt::format("sampler: an index among 100 million{}", mode_suffix),
          [&, step = 0]() mutable { benchmark::DoNotOptimize(sampler.batch(step++)); }, 256),
      make_clock_baseline());
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run_main(argc, argv, bench::run_step_benchmarks); }
