#pragma once

#include <unistd.h>

#include <filesystem>
#include <runhook/runhook.hpp>

#include "harness.hpp"

// Times the saves and resumes of whole sessions.

namespace bench {

namespace rh = runhook;
namespace fs = std::filesystem;

inline void discard_log(rh::LogLevel /*level*/, std::string_view /*text*/) {}

inline void remove_durably(const fs::path& path) {
  fs::remove_all(path);
  ::sync();
}

/// A session that saves on request, with the default summaries.
class SavingSession {
 public:
  explicit SavingSession(rh::TrainingOptions options)
      : directory_(options.checkpoint_dir), session_(prepare_run(std::move(options))) {
    wait_until_published();
    std::this_thread::sleep_for(20ms);
  }
  ~SavingSession() { session_.close(); }

  /// Returns the seconds for which training waits or, with `includes_worker`, until the checkpoint
  /// is durable. Rotation is not timed.
  double time_save(bool includes_worker = false) {
    remove_durably(get_newest_path());
    session_.begin_step().request_checkpoint();
    const double stall = measure_seconds([&] { session_.end_step(); });
    const double wait = measure_seconds([&] { wait_until_published(); });
    std::this_thread::sleep_for(20ms);  // For the rotation.
    return stall + (includes_worker ? wait : 0);
  }

  fs::path get_newest_path() const {
    return directory_ / fmt::format("ckpt-{:08}.safetensors", session_.global_step());
  }

 private:
  static rh::TrainingOptions prepare_run(rh::TrainingOptions options) {
    remove_durably(options.checkpoint_dir);
    options.max_to_keep = 0;
    options.log = discard_log;
    return options;
  }

  void wait_until_published() const {
    while (!fs::exists(get_newest_path())) std::this_thread::sleep_for(200us);
  }

  fs::path directory_;
  rh::Session session_;
};

inline void resume_run(const fs::path& directory, const rh::Variables& variables,
                       int thread_count = 1) {
  rh::MonitoredSession([](rh::Step& /*step*/) {}, {.checkpoint_dir = directory,
                                                   .variables = variables,
                                                   .log = discard_log,
                                                   .storage = {.thread_count = thread_count}})
      .close();
}

}  // namespace bench
