// The runhook command. docs/operating.md is its manual.

#include <CLI/CLI.hpp>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>

#include "commands.hpp"
#include "terminal.hpp"

namespace cli {
namespace {

constexpr int error_exit_code = 2;

std::string check_not_empty(const std::string& path) {
  return fs::is_directory(path) && fs::is_empty(path) ? path + " is an empty directory" : "";
}

/// Unlike CLI11's ranges, it rejects NaN.
std::string check_seconds(const std::string& text) {
  return std::strtod(text.c_str(), nullptr) >= 0 ? "" : text + " is not a number of seconds";
}

/// The options of all subcommands, of which one is parsed.
class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", RUNHOOK_CLI_VERSION);
    app_.footer(
        "Exit codes: 0 for success; 1 if verify finds damage, diff finds a difference or a request "
        "is not completed; 2 for any other error.");
    add_reading_commands();
    add_export_command();
    add_job_commands();
  }

  int run_command(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& success) {
      return app_.exit(success);
    } catch (const CLI::ParseError& error) {
      print_error(std::string(error.what()) + ". See --help");
      return error_exit_code;
    }
    return exit_code_;
  }

 private:
  CLI::App& add_command(const char* name, const char* description,
                        const std::function<int()>& run) {
    CLI::App& command = *app_.add_subcommand(name, description);
    command.add_flag("--json", as_json_, "Print the result as JSON");
    return *command.callback([this, run] { exit_code_ = run(); });
  }

  CLI::App& add_run_command(const char* name, const char* description,
                            const std::function<int()>& run) {
    CLI::App& command = add_command(name, description, run);
    command.add_option("DIR", path_, "The run's checkpoint_dir")
        ->required()
        ->check(CLI::ExistingDirectory.description(""));
    return command;
  }

  static void add_path(CLI::App& command, const char* name, std::string& path) {
    command
        .add_option(name, path, "A safetensors file, a run's directory, or a Hugging Face model")
        ->required()
        ->check(CLI::ExistingPath.description(""))
        ->check(check_not_empty);
  }

  void add_selection(CLI::App& command) {
    add_path(command, "PATH", path_);
    CLI::Option* best =
        command.add_flag("--best", is_best_, "Use the run's best checkpoint instead of its newest");
    command.add_option("--step", step_, "Use the run's checkpoint of this step")->excludes(best);
  }

  void add_in_place_flag(CLI::App& command) {
    command.add_flag("--in-place", storage_.in_place,
                     "For a mount that cannot rename files, as the library's option in_place");
  }

  Selection get_selection() const { return {path_, step_, is_best_}; }

  void add_reading_commands() {
    add_run_command("list", "List a run's checkpoints and their metrics",
                    [this] { return list_run(path_, as_json_); });
    add_selection(add_command("show", "Show a checkpoint's tensors and hyperparameters",
                              [this] { return show_checkpoint(get_selection(), as_json_); }));
    add_path(add_command("verify", "Check a file, or every checkpoint of a run, for damage",
                         [this] { return verify_path(path_, as_json_); }),
             "PATH", path_);
    CLI::App& diff = add_command(
        "diff", "Compare the tensors and hyperparameters of two checkpoints",
        [this] { return diff_checkpoints(path_, second_path_, ignores_hooks_, as_json_); });
    add_path(diff, "A", path_);
    add_path(diff, "B", second_path_);
    diff.add_flag("--ignore-hooks", ignores_hooks_,
                  "Skip the state of hooks, such as the length of a log");
  }

  void add_export_command() {
    CLI::App& command =
        add_command("export", "Write a checkpoint as a plain safetensors model", [this] {
          export_options_.output = second_path_;
          return export_checkpoint(get_selection(), export_options_, storage_, as_json_);
        });
    add_selection(command);
    command.add_option("OUTPUT", second_path_, "A file, or with --max-shard-size a directory")
        ->required();
    CLI::Option* prefix = command.add_option("--prefix", export_options_.prefix,
                                             "Export only the names that begin with this");
    command
        .add_flag("--strip-prefix", export_options_.strips_prefix,
                  "Remove that prefix from the names")
        ->needs(prefix);
    command
        .add_option("--dtype", export_options_.dtype, "Convert floating-point tensors to this type")
        ->transform(CLI::IsMember({"F16", "BF16", "F32", "F64"}, CLI::ignore_case));
    command
        .add_option("--max-shard-size", export_options_.max_shard_size,
                    "Write Hugging Face shards of up to this size, such as 5GB")
        ->transform(CLI::AsSizeValue(true).description(""))
        ->check([](const std::string& size) { return size == "0" ? "must be more than 0" : ""; });
    command.add_flag("--force", export_options_.may_overwrite, "Replace existing files");
    add_in_place_flag(command);
  }

  void add_job_commands() {
    add_run_command("status",
                    "Tell whether a run's job is running, stalled, interrupted or finished",
                    [this] { return show_status(path_, stall_seconds_, as_json_); })
        .add_option("--stall-seconds", stall_seconds_,
                    "The shortest time without a heartbeat that counts as a stall")
        ->capture_default_str()
        ->check(check_seconds);
    const auto add_request = [this](const char* name, const char* description,
                                    rh::JobRequest request) {
      add_run_command(
          name, description,
          [this, request] { return send_request(path_, request, timeout_seconds_, as_json_); })
          .add_option("--timeout", timeout_seconds_,
                      "Seconds to wait for the job. With 0, only send the request")
          ->capture_default_str()
          ->check(check_seconds);
    };
    add_request("save", "Ask the live job to save and continue", rh::JobRequest::save);
    add_request("stop", "Ask the live job to save and stop", rh::JobRequest::stop);
    CLI::App& rollback = add_run_command(
        "rollback", "Make an earlier checkpoint the newest, and keep later ones as *.abandoned",
        [this] { return roll_back(path_, step_.value(), storage_, as_json_); });
    rollback.add_option("STEP", step_, "The step to resume from")->required();
    add_in_place_flag(rollback);
  }

  CLI::App app_{"Inspects and controls runhook's runs.", "runhook"};
  int exit_code_ = 0;
  bool as_json_ = false;
  std::string path_;
  std::string second_path_;
  std::optional<std::int64_t> step_;
  bool is_best_ = false;
  bool ignores_hooks_ = false;
  ExportOptions export_options_;
  rh::Storage storage_;
  double stall_seconds_ = 60;
  double timeout_seconds_ = 600;
};

}  // namespace
}  // namespace cli

int main(int argc, char** argv) try {
  const int exit_code = cli::CommandLine().run_command(argc, argv);
  if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write to standard output");
  return exit_code;
} catch (const std::exception& error) {
  cli::print_error(error.what());
  return cli::error_exit_code;
}
