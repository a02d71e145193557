#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/core/containers.hpp"
#include "runhook/core/crc32c.hpp"
#include "runhook/core/path.hpp"
#include "runhook/core/text.hpp"
#include "runhook/hooks/command_listener.hpp"
#include "runhook/io/atomic_file_writer.hpp"
#include "runhook/os/process.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE CommandListener::CommandListener(CommandOptions options)
    : options_(std::move(options)) {
  if (options_.command.empty()) throw ConfigError("CommandListener needs a command");
  if (options_.timeout <= Duration::zero())
    throw ConfigError("CommandListener needs a positive timeout");
}

RUNHOOK_INLINE void CommandListener::begin(SessionRunContext& context) {
  BackgroundCopyingListener::begin(context);
  std::error_code ignored;  // If the directory has been removed, the command inherits it.
  working_directory_ = std::filesystem::current_path(ignored);
}

RUNHOOK_INLINE void CommandListener::before_restore(SessionRunContext& /*context*/) {
  is_up_to_date_ = false;
}

RUNHOOK_INLINE void CommandListener::copy_checkpoints(const CopyContext& context) {
  const CheckpointStore& store = *context.store;
  const std::vector<std::int64_t> steps =
      std::exchange(is_up_to_date_, false) ? std::vector{context.step} : list_pending_steps(store);
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    // In the background, rotation may have removed an older step meanwhile.
    if (*step != context.step &&
        (*step > context.step || !store.get_client().has_file(store.get_path(*step))))
      continue;
    try {
      for (std::int64_t rank = get_rank_file_count(store.open_step(*step)); rank-- > 0;)
        run_command(store.get_path(*step, rank));
    } catch (const DamagedCheckpointError& error) {
      if (*step == context.step) throw;
      context.warn("an older checkpoint is not copied: {}", error.what());
      continue;
    }
    run_command(store.get_path(*step));
    record_step(store.get_client(), *step);
  }
  is_up_to_date_ = true;
}

/// A removed step leaves the record, since `resume_from` may save it again with other contents.
RUNHOOK_INLINE std::vector<std::int64_t> CommandListener::list_pending_steps(
    const CheckpointStore& store) {
  using namespace detail;
  const DirectoryState state = store.read_state();
  std::string key = join_strings(options_.command, "\n");
  if (!state.history.predates_run_ids()) key += state.history.run_id;
  record_path_ = join_path(store.get_directory(),
                           format_message(".runhook-copied-{:08x}", compute_crc32c(key)));
  const std::string old_record = store.get_client().read_file(record_path_).value_or("");
  StringSet recorded_steps;
  // A crash can leave the last line incomplete.
  for (std::string_view remainder = old_record; remainder.contains('\n');)
    recorded_steps.insert(std::string(take_field(remainder, '\n')));
  record_.clear();
  std::vector<std::int64_t> pending_steps;
  for (const std::int64_t step : state.steps) {
    if (recorded_steps.contains(format_message("{}", step))) {
      record_ += format_message("{}\n", step);
    } else {
      pending_steps.push_back(step);
    }
  }
  if (record_.size() != old_record.size()) replace_file(store.get_client(), record_path_, record_);
  return pending_steps;
}

/// A line that a crash loses only repeats a copy.
RUNHOOK_INLINE void CommandListener::record_step(const StorageClient& storage, std::int64_t step) {
  const std::size_t offset = record_.size();
  record_ += detail::format_message("{}\n", step);
  if (!storage.can_modify_files()) return replace_file(storage, record_path_, record_);
  StorageFile file = storage.open_file(record_path_, OpenMode::update);
  file.write_bytes(offset, std::string_view(record_).substr(offset));
  file.close_file();
}

RUNHOOK_INLINE void CommandListener::run_command(const std::filesystem::path& file) const {
  using namespace detail;
  const std::string path = format_path(working_directory_ / file);
  std::vector<std::string> command;
  for (const std::string& argument : options_.command)
    command.push_back(replace_all(argument, "{}", path));
  if (command == options_.command) command.push_back(path);
  const std::optional<int> status = run_process(command, options_.timeout, working_directory_);
  if (status == 0) return;
  // The other arguments are not logged, since they may contain credentials.
  throw IoError(status ? format_message("{} exited with {} for {}", command[0], *status, path)
                       : format_message("{} did not finish {} within {} s", command[0], path,
                                        format_number(to_seconds(options_.timeout))));
}

}  // namespace runhook::inline RUNHOOK_ABI
