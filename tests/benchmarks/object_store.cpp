// Mirroring to the remote "test:bucket", which tests/interop/s3_server.py provides.

#include <atomic>

#include "saves.hpp"

namespace bench {
namespace {

void run_rclone(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "rclone");
  if (rh::run_process(arguments, 10min) != 0) throw std::runtime_error("rclone has failed");
}

/// Records the last step that the listeners before it have copied.
struct CopyObserver : rh::CheckpointSaverListener {
  explicit CopyObserver(std::atomic<std::int64_t>& step) : copied_step(&step) {}
  rh::CopyFunction start_background_copies() override {
    return [this](const rh::CopyContext& context) { *copied_step = context.step; };
  }
  std::atomic<std::int64_t>* copied_step;
};

void time_store(const BenchmarkRunner& runner, const std::string& size_name,
                Eigen::Index float_count, double target) {
  if (!runner.may_select(size_name)) return;
  Eigen::VectorXf weights = Eigen::VectorXf::Random(float_count);
  rh::Variables variables;
  variables.track("weights", weights);
  const fs::path run = runner.scratch_directory / "run";
  const fs::path plain = runner.scratch_directory / "plain";
  const std::string remote = fmt::format("test:bucket/{}", float_count);
  const auto make_options = [&](const std::string& name, bool is_async) {
    const auto store = std::make_shared<rh::RcloneStore>(rh::RcloneOptions{remote + name});
    return rh::TrainingOptions{.checkpoint_dir = run,
                               .variables = variables,
                               .save_checkpoint = rh::every_steps(1),
                               .max_to_keep = 1,
                               .listeners = {rh::MirrorListener({.store = store})},
                               .log = discard_log,
                               .async_save = is_async};
  };
  const auto remove_copies = [&] {
    remove_durably(run);
    remove_durably(plain);
  };

  struct Timer : rh::CheckpointSaverListener {
    explicit Timer(std::chrono::steady_clock::time_point& time) : save_time(&time) {}
    void after_save(rh::SessionRunContext& /*context*/, const fs::path& /*path*/) override {
      *save_time = std::chrono::steady_clock::now();
    }
    std::chrono::steady_clock::time_point* save_time;
  };
  std::chrono::steady_clock::time_point save_time;
  remove_copies();
  rh::TrainingOptions options = make_options("", false);
  rh::ListenerList listeners{Timer(save_time)};
  listeners.append(std::move(options.listeners));
  options.listeners = std::move(listeners);
  rh::Session session(std::move(options));
  const auto time_mirroring = [&] {
    session.begin_step().report("loss", 1);
    session.end_step();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - save_time).count();
  };
  const auto upload = [&] {
    run_rclone(
        {"copyto", "--ignore-times", rh::latest_checkpoint(run)->string(), remote + "-plain/file"});
  };
  runner.compare({.name = "mirror and rotate: " + size_name, .run_and_measure = time_mirroring},
                 {"rclone copy", upload}, target);
  upload();
  session.close();

  // The fetch ends where the restore begins.
  const auto time_fetch = [&] {
    struct FetchEnded {};
    struct Interrupter : rh::CheckpointSaverListener {
      void before_restore(rh::SessionRunContext& /*context*/) override { throw FetchEnded(); }
    };
    rh::TrainingOptions fetching = make_options("", false);
    fetching.listeners.add(Interrupter());
    try {
      rh::Session(std::move(fetching)).close();
    } catch (const FetchEnded&) {
      if (!rh::latest_checkpoint(run)) throw std::runtime_error("nothing was fetched");
    }
  };
  const auto download = [&] { run_rclone({"copy", remote + "-plain", plain.string()}); };
  runner.compare({"fetch: " + size_name, time_fetch, 1, remove_copies},
                 {"rclone copy", download, 1, remove_copies}, target);

  for (const bool waits_for_upload : {true, false}) {
    const std::string name =
        fmt::format("stall {} uploads: {}", waits_for_upload ? "between" : "during", size_name);
    if (!runner.is_selected(name)) continue;
    remove_copies();
    SavingSession local({.checkpoint_dir = plain, .variables = variables, .async_save = true});
    std::atomic<std::int64_t> copied_step = -1;
    rh::TrainingOptions mirrored = make_options(fmt::format("-async-{}", waits_for_upload), true);
    mirrored.listeners.add(CopyObserver(copied_step));
    rh::Session uploading(std::move(mirrored));
    const auto wait_for_worker = [&] {
      const std::int64_t step = uploading.global_step();
      while (waits_for_upload ? copied_step < step
                              : !fs::exists(run / fmt::format("ckpt-{:08}.safetensors", step)))
        std::this_thread::sleep_for(1ms);
      std::this_thread::sleep_for(1s);  // For the rotation.
    };
    const auto time_stall = [&] {
      uploading.begin_step();
      return measure_seconds([&] { uploading.end_step(); });
    };
    runner.compare({.name = name, .prepare = wait_for_worker, .run_and_measure = time_stall},
                   {.name = "without a mirror", .prepare = wait_for_worker, .run_and_measure = [&] {
                      return local.time_save();
                    }});
    uploading.close();
  }
  remove_copies();
}

void run_store_benchmarks(const BenchmarkRunner& runner) {
  time_store(runner, "1 MiB", 1 << 18, 0);
  time_store(runner, "1 GiB", 1 << 28, 1.25);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return bench::run_main(argc, argv, bench::run_store_benchmarks, 3);
}
