#if !defined(_WIN32)

#include <csignal>
#include <filesystem>
#include <optional>
#include <runhook/core/error.hpp>
#include <runhook/os/process.hpp>
#include <string>
#include <thread>

#include "support/assertions.hpp"
#include "support/files.hpp"

namespace process_test {

TEST(RunProcessTest, ReturnsZeroOnSuccess) { EXPECT_EQ(rh::run_process({"true"}, 60s), 0); }

TEST(RunProcessTest, ReturnsExitStatus) {
  EXPECT_EQ(rh::run_process({"sh", "-c", "exit 7"}, 60s), 7);
}

TEST(RunProcessTest, ReturnsNonzeroIfTerminatedBySignal) {
  EXPECT_EQ(rh::run_process({"sh", "-c", "kill -KILL $$"}, 60s), 128 + SIGKILL);
}

TEST(RunProcessTest, ReturnsExitStatusWhileSigchldIsIgnored) {
  const auto previous_handler = std::signal(SIGCHLD, SIG_IGN);
  EXPECT_EQ(rh::run_process({"sh", "-c", "exit 7"}, 60s), 7);
  EXPECT_EQ(std::signal(SIGCHLD, previous_handler), SIG_IGN);
}

TEST(RunProcessTest, PassesArgumentsWithoutShellExpansion) {
  const TemporaryDirectory directory;
  const fs::path path = directory.get_path() / "$HOME; 'a' *";
  EXPECT_EQ(rh::run_process({"touch", path.string()}, 60s), 0);
  EXPECT_TRUE(fs::exists(path));
}

TEST(RunProcessTest, GivesProgramEmptyStandardInput) {
  EXPECT_EQ(rh::run_process({"cat"}, 60s), 0);
}

TEST(RunProcessTest, ReturnsNulloptAfterTimeout) {
  EXPECT_EQ(rh::run_process({"sleep", "60"}, 50ms), std::nullopt);
}

TEST(RunProcessTest, KillsDescendantsAfterTimeout) {
  const TemporaryDirectory directory;
  const fs::path trigger_path = directory.get_path() / "trigger";
  const fs::path output_path = directory.get_path() / "output";
  // A surviving subshell would create the output file soon after the trigger file appears.
  const std::string script =
      R"((for i in $(seq 500); do [ -e "$0" ] && exec touch "$1"; sleep 0.01; done) & wait)";
  ASSERT_EQ(
      rh::run_process({"sh", "-c", script, trigger_path.string(), output_path.string()}, 100ms),
      std::nullopt);
  write_file(trigger_path, "");
  std::this_thread::sleep_for(200ms);
  EXPECT_FALSE(fs::exists(output_path));
}

TEST(RunProcessTest, MissingProgramErrorNamesProgram) {
  EXPECT_THAT(get_error_message<rh::IoError>([] { rh::run_process({"no-such-program"}, 60s); }),
              HasSubstr("no-such-program"));
}

TEST(RunProcessTest, RejectsEmptyCommand) {
  EXPECT_THROW(rh::run_process({}, 60s), rh::ConfigError);
}

}  // namespace process_test

#endif
