// The C++ side of the tests in this directory. Usage: driver COMMAND PATH [ARG...]

#if defined(_WIN32)
#include <windows.h>  // Its macros must not break the headers that follow.
#endif

#include <fmt/format.h>

#include <map>
#include <runhook/runhook.hpp>
#include <runhook/summary/format/png.hpp>
#include <unsupported/Eigen/CXX11/Tensor>

#include "support/toy_model.hpp"

namespace rh = runhook;

namespace {

/// A 2 x 3 matrix of each type in each layout, with 10 i + j at (i, j), or its parity for bool.
template <class Scalar>
struct Layouts {
  Eigen::MatrixX<Scalar> columns{2, 3};
  Eigen::Matrix<Scalar, 2, 3, Eigen::RowMajor> rows;
  Eigen::MatrixX<Scalar> enclosing{4, 5};

  static Scalar get_expected_value(Eigen::Index i, Eigen::Index j) {
    return static_cast<Scalar>(
        static_cast<float>(std::is_same_v<Scalar, bool> ? (i + j) % 2 : 10 * i + j));
  }

  void assign_values(bool filled) {
    columns = rows = enclosing.block(1, 1, 2, 3) =
        Eigen::MatrixX<Scalar>::NullaryExpr(2, 3, [=](Eigen::Index i, Eigen::Index j) {
          return get_expected_value(filled ? i : 0, filled ? j : 0);
        });
  }

  bool is_filled() const {
    const Eigen::MatrixX<Scalar> expected = Eigen::MatrixX<Scalar>::NullaryExpr(
        2, 3, [](Eigen::Index i, Eigen::Index j) { return get_expected_value(i, j); });
    return columns == expected && rows == expected && enclosing.block(1, 1, 2, 3) == expected;
  }

  void track_matrices(rh::Variables& variables) {
    const std::string type(to_string(rh::dtype_of<Scalar>));
    variables.track(type + "/columns", columns);
    variables.track(type + "/rows", rows);
    variables.track(type + "/block", enclosing.block(1, 1, 2, 3));
  }
};

int exchange_tensors(const char* path, bool write) {
  std::tuple<Layouts<bool>, Layouts<std::uint8_t>, Layouts<std::int8_t>, Layouts<std::uint16_t>,
             Layouts<std::int16_t>, Layouts<std::uint32_t>, Layouts<std::int32_t>,
             Layouts<std::uint64_t>, Layouts<std::int64_t>, Layouts<Eigen::half>,
             Layouts<Eigen::bfloat16>, Layouts<float>, Layouts<double>>
      all_layouts;
  Eigen::Tensor<float, 3> cube(2, 3, 4);
  cube.setZero();
  cube(1, 0, 2) = write ? 5 : 0;
  double number = write ? 2.5 : 0;
  Eigen::VectorXf empty;
  rh::Variables variables;
  std::apply(
      [&](auto&... layouts) {
        ((layouts.assign_values(write), layouts.track_matrices(variables)), ...);
      },
      all_layouts);
  variables.track("cube", cube);
  variables.track("nombre \"é\"", number);
  variables.track("empty", empty);
  variables.track_group(
      "group",
      [](rh::GroupWriter& out) {
        out.write("odd", true);
        out.write("unaligned", Eigen::Vector2d(1, 2));
      },
      [](rh::GroupReader& /*in*/) {});
  write ? rh::Saver(variables).save(path) : rh::Saver(variables).restore(path);
  const bool filled =
      std::apply([](const auto&... layouts) { return (layouts.is_filled() && ...); }, all_layouts);
  return filled && cube(1, 0, 2) == 5 && number == 2.5 ? 0 : 1;
}

/// Restores a model and saves it again. Its "lm_head.weight" is tied to its embedding.
int export_model(const char* source, const char* destination,
                 const std::vector<std::string>& names) {
  std::map<std::string, Eigen::MatrixXf> matrices;
  std::map<std::string, Eigen::VectorXf> vectors;
  rh::Variables variables;
  for (const std::string& name : names) {
    if (name.contains("norm")) {
      variables.track(name, vectors[name]);
    } else {
      variables.track(name,
                      matrices[name == "lm_head.weight" ? "model.embed_tokens.weight" : name]);
    }
  }
  rh::Saver(variables).restore(source);
  rh::Saver(variables).save(destination);
  return 0;
}

int write_summaries(const char* path) {
  rh::SummaryWriter writer(path);
  for (const int step : {1, 2, 3}) writer.scalar("loss/é", step * 0.5, step);
  writer.histogram("spread", Eigen::VectorXf::LinSpaced(10'001, -1, 1), 3);
  writer.histogram("empty", Eigen::VectorXf(), 3);
  writer.text("note", "**bold** é", 3);
  writer.image("grey", Eigen::MatrixXd{{0, 0.5, 1}, {2, -1, 0.2}}, 3);
  Eigen::Tensor<std::uint8_t, 3> colour(200, 150, 3);
  colour.setZero();
  colour(199, 1, 2) = 77;
  writer.image("colour", colour, 3);
  writer.image("encoded", rh::detail::png::encode_image(rh::detail::make_view(colour)), 3);
  writer.hparams({{"rate", 0.25}, {"layers", 3}, {"optimiser", "Adam"}, {"dropout", true}});
  return 0;
}

/// `upload_command`, unless empty, runs on each checkpoint.
int train_model(const char* path, std::int64_t last_step, bool async_save,
                const std::vector<std::string>& upload_command) {
  ToyModel model;
  const auto step_fn = [&](rh::Step& step) {
    model(step);
    step.report("=é,\"x\"", 1.0 / 3);
    for (int i = 0; i < 2; ++i) step.accumulate("mean", model.weights(i, 0), i + 1);
    rh::system_clock().sleep_for(std::chrono::microseconds(100));
  };
  rh::ListenerList listeners;
  if (!upload_command.empty()) listeners.add(rh::CommandListener({.command = upload_command}));
  std::optional<rh::KeepBest> keep_best;
  if (upload_command.empty()) keep_best = {"eval/score"};
  rh::MonitoredTrainingSession(
      step_fn,
      {.checkpoint_dir = path,
       .variables = model.get_variables(),
       .hooks = {rh::StopAtStepHook({.last_step = last_step}),
                 rh::CheckpointSaverHook({.when = rh::every_steps(10),
                                          .max_to_keep = 2,
                                          .keep_best = keep_best,
                                          .listeners = std::move(listeners),
                                          .async_save = async_save}),
                 rh::EvaluationHook(rh::every_steps(25),
                                    [&] { return rh::Metrics{{"score", model.weights.sum()}}; }),
                 rh::CsvLogHook(
                     {.names = {"loss", "rare", "=é,\"x\"", "mean"}, .when = rh::every_steps(4)}),
                 rh::ProfilerHook()},
       .save_summaries = rh::every_steps(4),
       .hparams = {{"rate", 1}}})
      .train();
  return model == ToyModel::train_for_steps(last_step) ? 0 : 1;
}

/// `mode` is "mirror", "mirror-async" or "keep-all". An empty `remote` means no mirror.
int train_with_store(std::string_view mode, const char* path, std::int64_t last_step,
                     const std::string& remote, std::size_t padding_mebibytes) {
  ToyModel model;
  std::vector<std::uint8_t> padding(padding_mebibytes << 20);
  rh::Variables variables = model.get_variables();
  variables.track("padding", padding);
  rh::ListenerList listeners;
  if (!remote.empty())
    listeners.add(rh::MirrorListener(
        {.store = std::make_shared<rh::RcloneStore>(rh::RcloneOptions{remote})}));
  rh::MonitoredTrainingSession(model,
                               {.checkpoint_dir = path,
                                .variables = variables,
                                .hooks = {rh::StopAtStepHook({.last_step = last_step})},
                                .save_checkpoint = rh::every_steps(mode == "keep-all" ? 1 : 10),
                                .save_summaries = rh::every_steps(1),
                                .max_to_keep = mode == "keep-all" ? 0 : 2,
                                .listeners = std::move(listeners),
                                .async_save = mode == "mirror-async"})
      .train();
  return model == ToyModel::train_for_steps(last_step) ? 0 : 1;
}

/// Runs until it is stopped.
int run_idle_job(const char* path) {
  ToyModel model;
  const auto step_fn = [](rh::Step& /*step*/) {
    rh::system_clock().sleep_for(std::chrono::milliseconds(1));
  };
  return rh::MonitoredTrainingSession(step_fn, {.checkpoint_dir = path,
                                                .variables = model.get_variables(),
                                                .hooks = {rh::StopOnSignalHook()}})
      .train()
      .exit_code();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string command = argc > 2 ? argv[1] : "";
  if (command == "write-tensors" || command == "read-tensors")
    return exchange_tensors(argv[2], command == "write-tensors");
  if (command == "idle") return run_idle_job(argv[2]);
  if (command == "write-summaries") return write_summaries(argv[2]);
  if (command == "export" && argc > 3)
    return export_model(argv[2], argv[3], {argv + 4, argv + argc});
  if ((command == "train" || command == "train-async") && argc > 3)
    return train_model(argv[2], std::stoll(argv[3]), command == "train-async",
                       {argv + 4, argv + argc});
  if ((command.starts_with("mirror") || command == "keep-all") && argc == 6)
    return train_with_store(command, argv[2], std::stoll(argv[3]), argv[4], std::stoul(argv[5]));
  return 2;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
