#include <utility>

#include "support/assertions.hpp"
#include "support/files.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace csv_log_hook_test {

using CsvLogHookTest = TrainingFixture;

TEST_F(CsvLogHookTest, WritesEachRowOnceAcrossRestarts) {
  const auto train_with_hooks = [&](rh::HookList hooks) {
    hooks.add(rh::CsvLogHook({.names = {"n", "rare"}, .when = rh::every_steps(4)}));
    train(report_step_count, {.hooks = std::move(hooks), .save_checkpoint = rh::every_steps(3)});
  };
  const auto preempt = [](rh::SessionRunContext& context) {
    context.request_stop(rh::StopReason::preempted);
  };
  EXPECT_THROW(train_with_hooks({crash_at(5)}), SimulatedCrash);
  train_with_hooks({rh::on_after_run(rh::every_steps(7), preempt)});
  for (int attempt = 0; attempt < 2; ++attempt) train_with_hooks({stop_at(10)});
  EXPECT_EQ(read_file(run_directory / "log.csv"),
            "step,\"n\",\"rare\"\n3,,0.125\n4,4,\n8,8,\n10,10,\n");
}

TEST_F(CsvLogHookTest, QuarantinesFileWithDifferentColumns) {
  train(report_step_count, {.hooks = {rh::CsvLogHook({.names = "n"}), stop_at(1)}});
  train([](rh::Step& step) { step.report("other", 0.1); },
        {.hooks = {rh::CsvLogHook({.names = "other"}), stop_at(2)}});
  EXPECT_EQ(read_file(run_directory / "log.csv.abandoned"), "step,\"n\"\n1,1\n");
  EXPECT_EQ(read_file(run_directory / "log.csv"), "step,\"other\"\n2,0.1\n");
}

TEST_F(CsvLogHookTest, EscapesFormulaInColumnName) {
  train([](rh::Step& step) { step.report("=1+\"a,b\"", 0.1); },
        {.hooks = {rh::CsvLogHook({.names = "=1+\"a,b\""}), stop_at(2)}});
  EXPECT_EQ(read_file(run_directory / "log.csv"), "step,\"'=1+\"\"a,b\"\"\"\n2,0.1\n");
}

TEST_F(CsvLogHookTest, RejectsFileOutsideDirectory) {
  EXPECT_THROW(rh::CsvLogHook({.names = "n", .file = "../log.csv"}), rh::ConfigError);
}

/// A training session has opened the log, and a second session without a saver uses the same file.
class SharedCsvLogTest : public TrainingFixture {
 protected:
  void run_evaluator(const char* column_name) {
    train(report_step_count,
          {.hooks = {rh::CsvLogHook(column_name, rh::every_steps(1)), stop_at(1)},
           .save_checkpoint = rh::never(),
           .save_summaries = rh::never()});
  }

  rh::MonitoredTrainingSession<void (*)(rh::Step&)> trainer{
      &report_step_count,
      apply_defaults({.hooks = {rh::CsvLogHook("n", rh::every_steps(1)), crash_at(2)}})};
};

TEST_F(SharedCsvLogTest, RejectsConcurrentWriter) {
  EXPECT_THROW(run_evaluator("n"), rh::IoError);
  EXPECT_THROW(trainer.train(), SimulatedCrash);
  EXPECT_EQ(read_file(run_directory / "log.csv"), "step,\"n\"\n1,1\n2,2\n");
}

TEST_F(SharedCsvLogTest, SessionWithoutSaverRejectsDifferentColumns) {
  EXPECT_THROW(trainer.train(), SimulatedCrash);
  EXPECT_THROW(run_evaluator("rare"), rh::ConfigError);
  EXPECT_EQ(read_file(run_directory / "log.csv"), "step,\"n\"\n1,1\n2,2\n");
}

TEST_F(SharedCsvLogTest, SessionWithoutSaverAppendsWithoutTruncating) {
  EXPECT_THROW(trainer.train(), SimulatedCrash);
  run_evaluator("n");
  EXPECT_EQ(read_file(run_directory / "log.csv"), "step,\"n\"\n1,1\n2,2\n1,1\n");
}

}  // namespace csv_log_hook_test
