#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <deque>
#include <fstream>
#include <memory>
#include <runhook/runhook.hpp>
#include <unordered_map>
#include <unsupported/Eigen/CXX11/Tensor>
#include <vector>

#include "saves.hpp"

namespace bench {
namespace {

using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

void run_empty_step(rh::Step& /*step*/) {}

/// Aligned to a page, without which some CPUs copy several times more slowly.
struct AlignedBuffer {
  explicit AlignedBuffer(std::size_t count)
      : size(count / 4096 * 4096 + 4096), storage(size + 4096, 'x') {}
  char* data() {
    return storage.data() + (4096 - reinterpret_cast<std::uintptr_t>(storage.data()) % 4096);
  }

  std::size_t size;
  std::string storage;
};

void write_raw_file(const fs::path& path, AlignedBuffer& bytes, int flags = 0) {
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | flags, 0666);
  if (::write(file, bytes.data(), bytes.size) != static_cast<ssize_t>(bytes.size) ||
      ::fsync(file) != 0)
    throw std::runtime_error("cannot write " + path.string());
  ::close(file);
}

void read_raw_file(const fs::path& path, AlignedBuffer& bytes) {
  const int file = ::open(path.c_str(), O_RDONLY);
  if (::read(file, bytes.data(), bytes.size) != static_cast<ssize_t>(bytes.size))
    throw std::runtime_error("cannot read " + path.string());
  ::close(file);
}

struct BenchmarkCase {
  std::string name{};
  double save_target = 0;
  double resume_target = 0;
  bool has_extra_rows = false;
};

/// The rows that only the main cases have.
void time_other_modes(const BenchmarkRunner& runner, const std::string& name,
                      const rh::Variables& variables, const Workload& write,
                      std::chrono::milliseconds pause) {
  const fs::path run = runner.scratch_directory / "run";
  const fs::path mirror = runner.scratch_directory / "mirror";
  const auto time_mode = [&](const char* mode, rh::TrainingOptions options, bool includes_worker,
                             const Workload& baseline, double target = 0) {
    const std::string row = fmt::format("{}: {}", mode, name);
    if (!runner.is_selected(row)) return;
    options.checkpoint_dir = run;
    options.variables = variables;
    remove_durably(mirror);
    SavingSession session(std::move(options));
    runner.compare(
        {.name = row, .run_and_measure = [&] { return session.time_save(includes_worker); }},
        baseline, target, pause);
  };
  AlignedBuffer source(fs::file_size(*rh::latest_checkpoint(run)));
  AlignedBuffer destination(source.size);
  const Workload copy{"memcpy",
                      [&] { std::memcpy(destination.data(), source.data(), source.size); }};
  time_mode("stall with async_save", {.async_save = true}, false, copy, 1.25);
  time_mode("stall with async_save and 2 threads",
            {.storage = {.thread_count = 2}, .async_save = true}, false, copy);
  time_mode("until durable with async_save", {.async_save = true}, true, write);
  time_mode("save with 2 threads", {.storage = {.thread_count = 2}}, true, write);
#if defined(O_DIRECT)
  const fs::path plain = runner.scratch_directory / "plain";
  time_mode("save against the disk's limit", {}, true,
            {"O_DIRECT write", [&] { write_raw_file(plain, source, O_DIRECT); }, 1, write.prepare});
#endif
  pause *= 3;  // The previous copy must have ended.
  time_mode("save with a mirror", {.listeners = {rh::MirrorListener({mirror})}}, true, write);
  time_mode("stall with async_save and a mirror",
            {.listeners = {rh::MirrorListener({mirror})}, .async_save = true}, false, copy, 1.25);
  remove_durably(mirror);
}

/// Times the step of a session that saves, and the construction of one that resumes.
void time_variables(const BenchmarkRunner& runner, const BenchmarkCase& config,
                    const rh::Variables& variables) {
  const fs::path run = runner.scratch_directory / "run";
  const fs::path plain = runner.scratch_directory / "plain";
  std::optional<SavingSession> session(std::in_place, rh::TrainingOptions{run, variables});
  AlignedBuffer bytes(fs::file_size(session->get_newest_path()));
  const Workload write{"write and fsync", [&] { write_raw_file(plain, bytes); }, 1,
                       [&] { remove_durably(plain); }};
  const std::chrono::milliseconds pause(20 + (bytes.size >> 20));
  runner.compare(
      {.name = "save: " + config.name, .run_and_measure = [&] { return session->time_save(); }},
      write, config.save_target, pause);
  session.reset();

  write_raw_file(plain, bytes);
  const Workload read{"read", [&] { read_raw_file(plain, bytes); }};
  runner.compare({"resume: " + config.name, [&] { resume_run(run, variables); }}, read,
                 config.resume_target);
  if (!config.has_extra_rows) return;
  runner.compare({"resume with 2 threads: " + config.name, [&] { resume_run(run, variables, 2); }},
                 read);
  runner.compare({"Saver::restore: " + config.name, [&] { rh::Saver(variables).restore(run); }},
                 read);
  time_other_modes(runner, config.name, variables, write, pause);
}

bool is_case_selected(const BenchmarkRunner& runner, const BenchmarkCase& config) {
  return runner.may_select(config.name);
}

template <class Tensor, class... Sizes>
void time_tensors(const BenchmarkRunner& runner, const BenchmarkCase& config, std::size_t count,
                  Sizes... sizes) {
  if (!is_case_selected(runner, config)) return;
  std::vector<Tensor> tensors(count, Tensor(sizes...));
  rh::Variables variables;
  for (std::size_t i = 0; i < count; ++i) {
    tensors[i].setConstant(static_cast<typename Tensor::Scalar>(1));
    variables.track(fmt::format("layer_{}/weights", i), tensors[i]);
  }
  time_variables(runner, config, variables);
}

void time_block_and_group(const BenchmarkRunner& runner) {
  const BenchmarkCase block{"a 5,000 x 6,001 block"};
  const BenchmarkCase group{"a group of 32 x 4 MiB"};
  if (!is_case_selected(runner, block) && !is_case_selected(runner, group)) return;
  Eigen::MatrixXf matrix = Eigen::MatrixXf::Ones(5500, 6200);
  rh::Variables strided;
  strided.track("block", matrix.block(3, 5, 5000, 6001));
  time_variables(runner, block, strided);
  const auto get_segment = [&](int i) {
    return Eigen::VectorXf::Map(matrix.data() + (i << 20), 1 << 20);
  };
  rh::Variables grouped;
  grouped.track_group(
      "group",
      [&](rh::GroupWriter& out) {
        for (int i = 0; i < 32; ++i) out.write(std::to_string(i), get_segment(i));
      },
      [&](rh::GroupReader& in) {
        for (int i = 0; i < 32; ++i) in.read(std::to_string(i), get_segment(i));
      });
  time_variables(runner, group, grouped);
}

struct Transition {
  std::array<float, 4> state{};
  std::array<float, 4> next_state{};
  std::int32_t action = 0;
  float reward = 0;
  bool is_done = false;

  static constexpr std::size_t payload_size = 41;

  friend void track_state(rh::Variables& variables, Transition& transition) {
    variables.track("state", transition.state);
    variables.track("next_state", transition.next_state);
    variables.track("action", transition.action);
    variables.track("reward", transition.reward);
    variables.track("is_done", transition.is_done);
  }
};

/// A buffer that starts empty, in a session that saves each step.
template <class Buffer>
struct BufferRun {
  std::unique_ptr<rh::Session> open_session(Buffer& buffer) const {
    rh::Variables variables;
    variables.track("buffer", buffer);
    return std::make_unique<rh::Session>(rh::TrainingOptions{.checkpoint_dir = directory,
                                                             .variables = variables,
                                                             .save_checkpoint = rh::every_steps(1),
                                                             .save_summaries = rh::never(),
                                                             .max_to_keep = 1,
                                                             .log = discard_log});
  }

  /// Returns the seconds of the save alone.
  double time_save() const {
    remove_durably(directory);
    Buffer buffer;
    const auto session = open_session(buffer);
    for (std::size_t i = 0; i < count; ++i) {
      if constexpr (requires { typename Buffer::mapped_type; }) {
        buffer[static_cast<std::int64_t>(i)];
      } else {
        buffer.emplace_back();
      }
    }
    session->begin_step();
    const double seconds = measure_seconds([&] { session->end_step(); });
    session->close();
    return seconds;
  }

  /// Returns the seconds until a new, empty buffer is filled.
  double time_resume() const {
    Buffer buffer;
    std::unique_ptr<rh::Session> session;
    const double seconds = measure_seconds([&] { session = open_session(buffer); });
    session->close();
    if (buffer.size() != count) throw std::runtime_error("the buffer was not restored");
    return seconds;
  }

  fs::path directory;
  std::size_t count;
};

template <class Buffer>
void time_transitions(const BenchmarkRunner& runner, const std::string& name, std::size_t count,
                      double target) {
  if (!is_case_selected(runner, {name})) return;
  const std::size_t payload_size = count * Transition::payload_size;
  const BufferRun<Buffer> buffer{runner.scratch_directory / "run", count};
  const BufferRun<std::vector<float>> flat{runner.scratch_directory / "flat",
                                           payload_size / sizeof(float)};
  runner.compare({.name = "save: " + name, .run_and_measure = [&] { return buffer.time_save(); }},
                 {.name = "one flat tensor", .run_and_measure = [&] { return flat.time_save(); }},
                 target, 100ms);
  runner.compare(
      {.name = "resume: " + name, .run_and_measure = [&] { return buffer.time_resume(); }},
      {.name = "one flat tensor", .run_and_measure = [&] { return flat.time_resume(); }}, target);
  fmt::print("size: {} takes {:.4f} x its payload\n", name,
             static_cast<double>(fs::file_size(*rh::latest_checkpoint(buffer.directory))) /
                 static_cast<double>(payload_size));
}

void time_start(const BenchmarkRunner& runner, int file_count) {
  const std::string name = fmt::format("start: {} checkpoints and event files", file_count);
  if (!runner.is_selected(name)) return;
  const fs::path run = runner.scratch_directory / "many_files";
  remove_durably(run);
  fs::create_directories(run);
  double weight = 0;
  rh::Variables variables;
  variables.track("weight", weight);
  for (int i = 0; i < file_count; ++i)
    std::ofstream(run / fmt::format("events.out.tfevents.{:010}.runhook-run", i)).flush();
  const auto start_session = [&] {
    rh::MonitoredTrainingSession(run_empty_step,
                                 {.checkpoint_dir = run,
                                  .variables = variables,
                                  .hooks = {rh::StopAtStepHook({.last_step = file_count})},
                                  .save_checkpoint = rh::every_steps(1),
                                  .max_to_keep = 0,
                                  .log = discard_log})
        .train();
  };
  start_session();
  runner.compare({name, start_session},
                 {"listing", [&] { (void)std::distance(fs::directory_iterator(run), {}); }});
}

void run_checkpoint_benchmarks(const BenchmarkRunner& runner) {
  time_tensors<Eigen::VectorXf>(runner, {"512 MiB of vectors", 0.65, 1.3, true}, 8, 16 << 20);
  time_tensors<RowMajor>(runner, {"256 MiB row-major", 0.65, 1.3}, 4, 4096, 4096);
  time_tensors<Eigen::MatrixXf>(runner, {"256 MiB column-major", 0.9, 1.8, true}, 4, 4096, 4096);
  time_tensors<Eigen::VectorXf>(runner, {"2,500 vectors of 3.6 kB", 1.5, 5, true}, 2500, 900);
  time_tensors<Eigen::MatrixXf>(runner, {"2,000 matrices of 32 x 33", 1.5, 5}, 2000, 32, 33);
  time_tensors<Eigen::VectorXf>(runner, {"100,000 vectors of 64 bytes"}, 100'000, 16);
  time_tensors<Eigen::VectorXf>(runner, {"one vector of 64 bytes"}, 1, 16);
  time_tensors<Eigen::MatrixXd>(runner, {"8 x 1,999 x 2,003 doubles"}, 8, 1999, 2003);
  time_tensors<Eigen::MatrixX<Eigen::half>>(runner, {"8 x 3,001 x 5,003 halves"}, 8, 3001, 5003);
  time_tensors<Eigen::MatrixX<std::int8_t>>(runner, {"4 x 7,001 x 9,001 bytes"}, 4, 7001, 9001);
  time_tensors<Eigen::MatrixXf>(runner, {"1,000,003 x 64 floats"}, 1, 1'000'003, 64);
  time_tensors<Eigen::MatrixXf>(runner, {"64 x 1,000,003 floats"}, 1, 64, 1'000'003);
  time_tensors<Eigen::MatrixXf>(runner, {"3 x 20,000,003 floats"}, 1, 3, 20'000'003);
  time_tensors<Eigen::Tensor<float, 4>>(runner, {"16 Tensors of 512 x 700 x 3 x 3"}, 16, 512, 700,
                                        3, 3);
  time_block_and_group(runner);
  time_transitions<std::vector<Transition>>(runner, "a million transitions in a vector", 1'000'000,
                                            3);
  time_transitions<std::deque<Transition>>(runner, "a million transitions in a deque", 1'000'000,
                                           3);
  time_transitions<std::deque<Transition>>(runner, "1,000 transitions in a deque", 1000, 0);
  time_transitions<std::unordered_map<std::int64_t, Transition>>(
      runner, "a million transitions in a hash table", 1'000'000, 0);
  for (const int file_count : {1000, 10'000}) time_start(runner, file_count);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return bench::run_main(argc, argv, bench::run_checkpoint_benchmarks);
}
