#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <runhook/checkpoint/model_reader.hpp>
#include <runhook/checkpoint/run_control.hpp>
#include <string>

// The subcommands. Each returns its exit code, or throws.

namespace cli {

namespace rh = runhook;
namespace fs = std::filesystem;

/// A file, a Hugging Face model, or one checkpoint of a run: by default the newest.
struct Selection {
  fs::path path;
  std::optional<std::int64_t> step;
  bool is_best = false;
};

struct ExportOptions {
  fs::path output;
  std::string prefix;
  bool strips_prefix = false;
  std::string dtype;                 ///< Empty keeps each tensor's.
  std::uint64_t max_shard_size = 0;  ///< 0 writes one file.
  bool may_overwrite = false;
};

/// Tensors are read in pieces of this many elements.
inline constexpr std::int64_t piece_length = 1 << 20;

rh::ModelReader open_selection(const Selection& selection);
/// The name, and the rank of a per-rank variable.
std::string format_label(const rh::ModelTensor& tensor);
inline bool is_hook_state(const rh::ModelTensor& tensor) {
  return tensor.name.starts_with("__runhook__/");
}
/// In seconds since 1970.
double get_save_time(const rh::CheckpointReader& main_file);

int list_run(const fs::path& directory, bool as_json);
int show_checkpoint(const Selection& selection, bool as_json);
int verify_path(const fs::path& path, bool as_json);
int diff_checkpoints(const fs::path& first, const fs::path& second, bool ignores_hooks,
                     bool as_json);
int export_checkpoint(const Selection& selection, const ExportOptions& options,
                      const rh::Storage& storage, bool as_json);

int show_status(const fs::path& directory, double stall_seconds, bool as_json);
/// With a `timeout_seconds` of 0, it does not wait.
int send_request(const fs::path& directory, rh::JobRequest request, double timeout_seconds,
                 bool as_json);
int roll_back(const fs::path& directory, std::int64_t step, const rh::Storage& storage,
              bool as_json);

}  // namespace cli
