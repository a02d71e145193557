#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <runhook/io/directory_lock.hpp>
#include <string>
#include <string_view>

#include "support/assertions.hpp"
#include "support/files.hpp"
#include "support/simulated_file_system.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

#if defined(_WIN32)
#include <process.h>
#else
#include <unistd.h>
#endif

namespace directory_lock_test {

/// Returns the text that identifies this process as the holder of a lock.
std::string describe_current_process() {
#if defined(_WIN32)
  const char* host_name = std::getenv("COMPUTERNAME");
  return fmt::format("process {} on {}", ::_getpid(), host_name != nullptr ? host_name : "");
#else
  std::array<char, 256> host_name{};
  EXPECT_EQ(::gethostname(host_name.data(), host_name.size() - 1), 0);
  return fmt::format("process {} on {}", ::getpid(), host_name.data());
#endif
}

class DirectoryLockTest : public TrainingFixture {
 protected:
  rh::DirectoryLock acquire_lock(std::string_view kind, const rh::Storage& storage = {}) {
    const fs::path directory = storage.file_system != nullptr ? fs::path() : root;
    return {rh::StorageClient(storage), directory, kind,
            [this](std::string_view text) { log.warnings.emplace_back(text); }};
  }

  SimulatedFileSystem file_system;
};

TEST_F(DirectoryLockTest, ContentionErrorNamesHolder) {
  const rh::DirectoryLock lock = acquire_lock("exports");
  EXPECT_THAT(get_error_message<rh::IoError>([&] { acquire_lock("exports"); }),
              AllOf(HasSubstr("exports"), HasSubstr(describe_current_process())));
}

TEST_F(DirectoryLockTest, FailedAcquisitionDoesNotReleaseLock) {
  const rh::DirectoryLock lock = acquire_lock("exports");
  for (int attempt = 0; attempt < 2; ++attempt) EXPECT_THROW(acquire_lock("exports"), rh::IoError);
}

TEST_F(DirectoryLockTest, DestructorReleasesLock) {
  acquire_lock("exports");
  EXPECT_NO_THROW(acquire_lock("exports"));
  EXPECT_THAT(log.warnings, IsEmpty());
}

TEST_F(DirectoryLockTest, KindsAreIndependent) {
  const rh::DirectoryLock lock = acquire_lock("exports");
  EXPECT_NO_THROW(acquire_lock("metrics"));
}

TEST_F(DirectoryLockTest, StaleLockFileDoesNotBlock) {
  write_file(root / ".runhook-exports.lock", "process 1 on another-host");
  EXPECT_NO_THROW(acquire_lock("exports"));
}

TEST_F(DirectoryLockTest, RejectsMissingDirectory) {
  root /= "missing";
  EXPECT_THROW(acquire_lock("exports"), rh::IoError);
}

TEST_F(DirectoryLockTest, TreatsPermissionDeniedAsContention) {
  file_system.inject_error("lock", EACCES);
  EXPECT_THROW(acquire_lock("exports", file_system.get_storage()), rh::IoError);
}

TEST_F(DirectoryLockTest, WarnsOnWriteOnceStorage) {
  file_system.is_write_once = true;
  acquire_lock("exports", file_system.get_storage());
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("no locks")));
}

/// Holds the locks of a training session in `run_directory`.
class SessionLockTest : public TrainingFixture {
 protected:
  void TearDown() override { session.close(); }

  ToyModel session_model;
  rh::MonitoredTrainingSession<ToyModel> session{session_model,
                                                 apply_defaults({}, session_model.get_variables())};
  DirectoryTree original_tree = read_directory_tree(run_directory);
};

TEST_F(SessionLockTest, RejectsSecondSession) {
  EXPECT_THAT(get_error_message<rh::IoError>([&] { train({.hooks = {stop_at(5)}}); }),
              HasSubstr(describe_current_process()));
  EXPECT_EQ(read_directory_tree(run_directory), original_tree);
}

TEST_F(SessionLockTest, RejectsSummaryWriter) {
  EXPECT_THROW(rh::SummaryWriter{run_directory}, rh::IoError);
  EXPECT_EQ(read_directory_tree(run_directory), original_tree);
}

TEST_F(SessionLockTest, CloseReleasesLocks) {
  session.close();
  EXPECT_NO_THROW(train({.hooks = {stop_at(5)}}));
}

/// The parameter is the error number that locking fails with.
using UnsupportedLockTest = Parameterized<TrainingFixture, int>;

TEST_P(UnsupportedLockTest, SessionWarnsOnce) {
  SimulatedFileSystem file_system;
  file_system.inject_error("lock", GetParam());
  train(
      {.checkpoint_dir = "run",
       .hooks = {stop_at(5), rh::EvaluationHook(rh::every_steps(1), [] { return rh::Metrics{}; })},
       .storage = file_system.get_storage()});
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("no locks")));
}

constexpr int linux_enotsupp = 524;  // A kernel-internal code that NFS returns to user space.
INSTANTIATE_TEST_SUITE_P(, UnsupportedLockTest, testing::Values(ENOSYS, ENOLCK, linux_enotsupp));

}  // namespace directory_lock_test
