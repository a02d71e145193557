#if !defined(_WIN32)

#include <cstdint>
#include <filesystem>
#include <utility>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace command_listener_test {

class CommandListenerTest : public TrainingFixture {
 protected:
  /// Every test uses a path that a shell would expand or split.
  CommandListenerTest() { run_directory = root / "$(touch x); 'a' b"; }

  void train_with_command(std::int64_t last_step, rh::CommandOptions options) {
    train({.hooks = {stop_at(last_step)},
           .save_checkpoint = rh::every_steps(10),
           .listeners = {rh::CommandListener(std::move(options))}});
  }

  fs::path target_directory = root / "target";
  rh::CommandOptions copy_options{.command = {"cp", "{}", target_directory.string() + "/"}};
};

TEST_F(CommandListenerTest, PassesPathAsSingleArgument) {
  fs::create_directory(target_directory);
  train_with_command(20, copy_options);
  EXPECT_THAT(list_checkpoint_steps(target_directory), ElementsAre(0, 10, 20));
}

TEST_F(CommandListenerTest, ReportsNonzeroExitCode) {
  EXPECT_THAT(get_error_message<rh::IoError>([&] { train_with_command(20, copy_options); }),
              HasSubstr("cp exited with 1"));
  EXPECT_EQ(log.warnings.size(), 3U);
}

TEST_F(CommandListenerTest, RetriesFailedCommandsAfterRestart) {
  ASSERT_THROW(train_with_command(20, copy_options), rh::IoError);
  fs::create_directory(target_directory);
  train_with_command(20, copy_options);
  EXPECT_THAT(list_checkpoint_steps(target_directory), ElementsAre(0, 10, 20));
}

TEST_F(CommandListenerTest, DoesNotRepeatSuccessfulCommandAfterRestart) {
  ASSERT_THROW(train_with_command(20, copy_options), rh::IoError);
  fs::create_directory(target_directory);
  train_with_command(20, copy_options);
  ASSERT_TRUE(fs::remove(target_directory / get_checkpoint_path(20).filename()));
  train_with_command(30, copy_options);
  EXPECT_THAT(list_checkpoint_steps(target_directory), ElementsAre(0, 10, 30));
}

TEST_F(CommandListenerTest, NewRunDoesNotUseRecordOfEarlierRun) {
  for (int i = 0; i < 2; ++i) {
    fs::remove(get_checkpoint_path(0));
    fs::remove_all(target_directory);
    fs::create_directory(target_directory);
    train_with_command(0, copy_options);
    EXPECT_THAT(list_checkpoint_steps(target_directory), ElementsAre(0));
  }
}

TEST_F(CommandListenerTest, ReportsTimeout) {
  EXPECT_THAT(get_error_message<rh::IoError>([&] {
                train_with_command(0, {.command = {"tail", "-n0", "-f"}, .timeout = 50ms});
              }),
              HasSubstr("within 0.05 s"));
}

TEST_F(CommandListenerTest, ReportsMissingProgram) {
  EXPECT_THAT(get_error_message<rh::IoError>(
                  [&] { train_with_command(0, {.command = "no-such-program"}); }),
              HasSubstr("no-such-program"));
}

}  // namespace command_listener_test

#endif
