#include <cmath>
#include <csignal>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/event_files.hpp"
#include "support/files.hpp"
#include "support/test_hooks.hpp"
#include "support/thread_ranks.hpp"
#include "support/training_fixture.hpp"

namespace evaluation_recovery_test {

/// The step adds 1 to `weight`. The evaluation, every 4 steps, has its lowest "error" at step 8.
class EvaluationRecoveryTest : public TrainingFixture {
 protected:
  struct Model {
    double weight = 0;
    std::minstd_rand rng;
    std::minstd_rand grouped_rng;
    double rate = 0;
  };

  rh::Outcome train_model(Model& state, rh::TrainingOptions options,
                          rh::Coordinator* coordinator = nullptr) {
    state = {};
    options.variables.track("weight", state.weight);
    options.variables.track("rng", state.rng);
    options.variables.track_group(
        "group", [&](rh::GroupWriter& out) { out.write("rng", state.grouped_rng); },
        [&](rh::GroupReader& in) { in.read("rng", state.grouped_rng); });
    const auto evaluate = [&] {
      if (coordinator == nullptr || coordinator->rank() == 1) {
        evaluated_steps.push_back(static_cast<std::int64_t>(state.weight));
        on_evaluation(state);
      }
      return rh::Metrics{{"error", std::abs(state.weight - 8.25)}};
    };
    options.hooks.add(rh::EvaluationHook(rh::every_steps(4), evaluate));
    options.keep_best = rh::KeepBest{"error"};
    options.coordinator = coordinator;
    options = apply_defaults(std::move(options));
    if (coordinator != nullptr && coordinator->rank() > 0)
      options.log = [](rh::LogLevel /*level*/, std::string_view /*text*/) {};
    const auto step_fn = [&](rh::Step& step) {
      state.rate = step.fed("learning_rate", 1.0);
      step.accumulate("loss", ++state.weight == nan_step ? quiet_nan : state.weight);
      if (state.weight > last_input) {
        --state.weight;
        step.signal_end_of_input();
      }
    };
    return rh::MonitoredTrainingSession(step_fn, std::move(options)).train();
  }

  rh::Outcome train_model(rh::HookList hooks) {
    return train_model(trained, {.hooks = std::move(hooks)});
  }

  /// Calls `action` in the first evaluation of `step`.
  void act_once_at(double step, const std::function<void(Model&)>& action) {
    on_evaluation = [=, is_done = false](Model& state) mutable {
      if (state.weight == step && !std::exchange(is_done, true)) action(state);
    };
  }

  static void throw_read_error(Model& /*state*/) { throw std::runtime_error("unreadable"); }
  static void advance_engines(Model& state) {
    state.rng();
    state.grouped_rng();
  }

  Model trained;
  Steps evaluated_steps;
  std::function<void(Model&)> on_evaluation = [](Model& /*state*/) {};
  double nan_step = -1;
  double last_input = 1000;
};

using FinalEvaluationTest = EvaluationRecoveryTest;

TEST_F(FinalEvaluationTest, FeedsCurvesAndBest) {
  train_model({stop_at(7)});
  EXPECT_THAT(read_tag_steps(run_directory / "eval")["error"], ElementsAre(4, 7));
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(7));
  EXPECT_THAT(log.info_lines, ElementsAre("step 7: eval/error = 1.25"));
}

TEST_F(FinalEvaluationTest, IsNotRepeated) {
  const auto throw_crash = [](rh::SessionRunContext& /*context*/) { throw SimulatedCrash{}; };
  EXPECT_THROW(train_model({stop_at(7), rh::on_end(throw_crash)}), SimulatedCrash);
  for (const int last_step : {7, 7, 8}) train_model({stop_at(last_step)});
  EXPECT_THAT(evaluated_steps, ElementsAre(4, 7, 8));
}

TEST_F(FinalEvaluationTest, IsOmittedUnlessExitCodeIsZero) {
  for (const rh::StopReason reason : {rh::StopReason::preempted, rh::StopReason::diverged})
    train_model({rh::on_after_run(rh::every_steps(1), [=](rh::SessionRunContext& context) {
      context.request_stop(reason);
    })});
  EXPECT_THAT(evaluated_steps, IsEmpty());
}

TEST_F(FinalEvaluationTest, LeavesRandomEnginesUnchanged) {
  on_evaluation = advance_engines;
  train_model({stop_at(3)});
  EXPECT_THAT(evaluated_steps, ElementsAre(3));
  EXPECT_EQ(trained.rng, Model().rng);
  EXPECT_EQ(trained.grouped_rng, Model().grouped_rng);
  EXPECT_THAT(log.warnings, IsEmpty());
}

TEST_F(FinalEvaluationTest, IsInvisibleToMonitorsOfExtendedRun) {
  for (const int last_step : {9, 10, 11, 100})
    train_model({rh::EarlyStoppingHook({"error", 2}), stop_at(last_step)});
  EXPECT_EQ(trained.weight, 16);
  EXPECT_EQ(rh::CheckpointReader(get_checkpoint_path(11))
                .metadata()
                .at("runhook.reported.error")
                .substr(0, 2),
            "8 ");
}

TEST_F(FinalEvaluationTest, MakesStepThatIsAlreadySavedTheBest) {
  last_input = 7;
  train_model(trained, {.save_checkpoint = rh::every_steps(1), .max_to_keep = 1});
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(7));
}

TEST_F(FinalEvaluationTest, FailureSavesLastStepAndIsRetried) {
  act_once_at(7, throw_read_error);
  EXPECT_THROW(train_model({stop_at(7)}), std::runtime_error);
  EXPECT_EQ(rh::latest_checkpoint(run_directory), get_checkpoint_path(7));
  EXPECT_EQ(train_model({stop_at(7)}).exit_code(), 0);
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(7));
}

TEST_F(EvaluationRecoveryTest, ScheduledEvaluationThatChangesEnginesGetsOneWarning) {
  on_evaluation = advance_engines;
  train_model({stop_at(8)});
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr(R"(has changed "group/rng", "rng")")));
}

TEST_F(EvaluationRecoveryTest, ExceptionIsRethrownAfterOtherHooksAndSave) {
  act_once_at(8, throw_read_error);
  CountingHook counter("count");
  EXPECT_EQ(get_error_message<std::runtime_error>([&] { train_model({std::ref(counter)}); }),
            "unreadable");
  EXPECT_EQ(counter.count, 8);
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 4, 8));
}

TEST_F(EvaluationRecoveryTest, PostponedEvaluationCanMakeItsStepTheBest) {
  act_once_at(8, throw_read_error);
  const auto train_until = [&](rh::HookList hooks) {
    train_model(trained, {.hooks = std::move(hooks), .max_to_keep = 1});
  };
  EXPECT_THROW(train_until({}), std::runtime_error);
  EXPECT_THROW(train_until({crash_at(8)}), SimulatedCrash);
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(8));
  train_until({stop_at(12)});
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(8, 12));
  EXPECT_THAT(read_tag_steps(run_directory / "eval")["error"], ElementsAre(4, 8, 12));
}

TEST_F(EvaluationRecoveryTest, PostponedEvaluationReachesMonitorsBeforeNextStep) {
  act_once_at(12, throw_read_error);
  const auto make_plateau_hook = [] {
    return rh::ReduceOnPlateauHook({.name = "error", .initial = 1, .patience = 1});
  };
  EXPECT_THROW(train_model({make_plateau_hook(), rh::EarlyStoppingHook({"error", 1})}),
               std::runtime_error);
  EXPECT_EQ(train_model({make_plateau_hook(), rh::EarlyStoppingHook({"error", 1})}),
            (rh::Outcome{rh::StopReason::early_stop, 12}));
  train_model({make_plateau_hook(), stop_at(13)});
  EXPECT_EQ(trained.rate, 0.1);
}

TEST_F(EvaluationRecoveryTest, PostponedEvaluationFollowsEveryAfterCreateSession) {
  act_once_at(4, throw_read_error);
  EXPECT_THROW(train_model({}), std::runtime_error);
  train_model({rh::on_after_create_session(
                   [&](rh::SessionRunContext& /*context*/) { evaluated_steps.push_back(-1); }),
               stop_at(4)});
  EXPECT_THAT(evaluated_steps, ElementsAre(4, -1, 4));
}

TEST_F(EvaluationRecoveryTest, FailureLeavesNoTraceInOutputsOrEngines) {
  const auto train_with_outputs = [&] {
    train_model(trained,
                {.hooks = {rh::CsvLogHook({"loss", "error"}, rh::every_steps(4)), stop_at(12)},
                 .save_summaries = rh::every_steps(4)});
  };
  on_evaluation = advance_engines;
  train_with_outputs();
  const Model expected = trained;
  const fs::path reference = std::exchange(run_directory, root / "failed");
  on_evaluation = [has_failed = false](Model& state) mutable {
    advance_engines(state);
    if (state.weight == 8 && !std::exchange(has_failed, true)) throw_read_error(state);
  };
  EXPECT_THROW(train_with_outputs(), std::runtime_error);
  train_with_outputs();
  EXPECT_EQ(read_file(run_directory / "log.csv"), read_file(reference / "log.csv"));
  EXPECT_THAT(read_tag_steps(run_directory)["error"], ElementsAre(4, 8, 12));
  EXPECT_EQ(trained.rng, expected.rng);
}

TEST_F(EvaluationRecoveryTest, DoesNotSaveVariablesThatFailureLeftChanged) {
  act_once_at(8, [](Model& state) {
    state.weight = -1;
    throw_read_error(state);
  });
  EXPECT_THROW(train_model({}), std::runtime_error);
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 4));
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("has left \"weight\" changed")));
}

TEST_F(EvaluationRecoveryTest, DoesNotSaveAfterFailedNanGuard) {
  nan_step = 8;
  for (const rh::OnNan on_nan : {rh::OnNan::fail, rh::OnNan::stop}) {
    act_once_at(8, throw_read_error);
    EXPECT_THROW(train_model({rh::NanTensorHook({"loss", on_nan})}), std::runtime_error);
    EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 4));
  }
  EXPECT_THAT(log.warnings, Contains("unreadable"));
}

TEST_F(EvaluationRecoveryTest, AbortedErrorRollsBack) {
  act_once_at(8, [](Model& /*state*/) { throw rh::AbortedError(); });
  train_model({stop_at(8)});
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("rolled back to step 4")));
}

TEST_F(EvaluationRecoveryTest, HookThatReadsMetricIsCalledAgainAfterRestart) {
  act_once_at(8, throw_read_error);
  std::vector<double> errors;
  const auto make_hooks = [&] {
    const auto read_error = [&](rh::SessionRunContext& context) {
      errors.push_back(context.values().scalar("error"));
    };
    const auto read_error_if_any = [&](rh::SessionRunContext& context) {
      if (context.values().contains("error")) errors.push_back(-context.values().scalar("error"));
    };
    return rh::HookList{rh::on_after_run(rh::every_steps(4), read_error),
                        rh::on_after_run(rh::every_steps(1), read_error_if_any), stop_at(9)};
  };
  EXPECT_EQ(get_error_message<std::runtime_error>([&] { train_model(make_hooks()); }),
            "unreadable");
  train_model(make_hooks());
  EXPECT_THAT(errors, ElementsAre(4.25, -4.25, 0.25, -0.25));
  EXPECT_THAT(evaluated_steps, ElementsAre(4, 8, 8, 9));
}

TEST_F(EvaluationRecoveryTest, DoesNotSaveIfHookCannotBeCalledAgain) {
  act_once_at(8, throw_read_error);
  const auto draw_and_read = [&](rh::SessionRunContext& context) {
    trained.rng();
    context.values().contains("error");
  };
  EXPECT_THAT(get_error_message<rh::Error>(
                  [&] { train_model({rh::on_after_run(rh::every_steps(4), draw_and_read)}); }),
              HasSubstr("has already changed \"variables/rng\""));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 4));
}

#if !defined(_WIN32)
class InterruptedEvaluationTest : public EvaluationRecoveryTest {
 protected:
  void raise_and_poll() {
    (void)std::raise(SIGTERM);
    ASSERT_TRUE(signal_hook.signalled());
  }

  rh::StopOnSignalHook signal_hook;
};

TEST_F(InterruptedEvaluationTest, ResultDoesNotCount) {
  act_once_at(8, [&](Model& /*state*/) { raise_and_poll(); });
  EXPECT_EQ(train_model({stop_at(8), std::ref(signal_hook)}),
            (rh::Outcome{rh::StopReason::preempted, 8}));
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(4));
  EXPECT_THAT(read_tag_steps(run_directory / "eval")["error"], ElementsAre(4));
  EXPECT_EQ(train_model({stop_at(8), std::ref(signal_hook)}).exit_code(), 0);
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(8));
  EXPECT_THAT(evaluated_steps, ElementsAre(4, 8, 8));
}

TEST_F(InterruptedEvaluationTest, ResultCountsIfFunctionDoesNotLearnOfSignal) {
  act_once_at(8, [](Model& /*state*/) { (void)std::raise(SIGTERM); });
  EXPECT_EQ(train_model({std::ref(signal_hook)}), (rh::Outcome{rh::StopReason::preempted, 8}));
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(8));
}

TEST_F(InterruptedEvaluationTest, DoesNotSaveChangedVariables) {
  act_once_at(8, [&](Model& state) {
    raise_and_poll();
    state.weight = -1;
  });
  EXPECT_THROW(train_model({std::ref(signal_hook)}), rh::Error);
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 4));
}

TEST_F(InterruptedEvaluationTest, SignalOnOneRankAtLastStepPreemptsAll) {
  act_once_at(8, [&](Model& /*state*/) { raise_and_poll(); });
  for (const rh::StopReason reason : {rh::StopReason::preempted, rh::StopReason::finished}) {
    const auto run_rank = [&](rh::Coordinator& coordinator) {
      Model replica;
      rh::HookList hooks{stop_at(8)};
      if (coordinator.rank() == 1) hooks.add(std::ref(signal_hook));
      EXPECT_EQ(train_model(replica, {.hooks = std::move(hooks)}, &coordinator),
                (rh::Outcome{reason, 8}));
    };
    EXPECT_THAT(run_on_ranks(2, run_rank), testing::Each(""));
  }
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(8));
}
#endif

TEST_F(EvaluationRecoveryTest, FailureOnOneRankPostponesEvaluationOnAll) {
  act_once_at(12, throw_read_error);
  const auto run_rank = [&](rh::Coordinator& coordinator) {
    Model replica;
    EXPECT_EQ(train_model(replica, {.hooks = {rh::EarlyStoppingHook({"error", 1})}}, &coordinator),
              (rh::Outcome{rh::StopReason::early_stop, 12}));
  };
  EXPECT_THAT(run_on_ranks(3, run_rank), testing::Each(HasSubstr("unreadable")));
  EXPECT_EQ(rh::latest_checkpoint(run_directory), get_checkpoint_path(12));
  EXPECT_THAT(run_on_ranks(3, run_rank), testing::Each(""));
  EXPECT_THAT(evaluated_steps, ElementsAre(4, 8, 12, 12));
}

TEST_F(EvaluationRecoveryTest, FailureOfChiefOnlyEvaluationIsSavedByAllRanks) {
  bool has_failed = false;
  const auto run_rank = [&](rh::Coordinator& coordinator) {
    const auto evaluate = [&] {
      if (!std::exchange(has_failed, true)) throw std::runtime_error("unreadable");
      return rh::Metrics{{"bleu", 1}};
    };
    Model replica;
    train_model(replica,
                {.hooks = {stop_at(7)},
                 .chief_only_hooks = {rh::EvaluationHook(rh::every_steps(5), evaluate, "chief")}},
                &coordinator);
  };
  EXPECT_THAT(run_on_ranks(2, run_rank), testing::Each(HasSubstr("unreadable")));
  EXPECT_EQ(rh::latest_checkpoint(run_directory), get_checkpoint_path(5));
  EXPECT_THAT(run_on_ranks(2, run_rank), testing::Each(""));
  EXPECT_THAT(read_tag_steps(run_directory / "chief")["bleu"], ElementsAre(5, 7));
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(7));
}

}  // namespace evaluation_recovery_test
