#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runhook/hooks/names.hpp"
#include "runhook/hooks/periodic_hook.hpp"
#include "runhook/io/directory_lock.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of a `CsvLogHook`.
struct CsvLogOptions {
  /// Reported numbers: the columns after "step". One that looks like a formula gets a leading
  /// apostrophe.
  Names names{};
  Trigger when = every_steps(100);  ///< When to write a row.
  /// The name of a file in the session's summary directory.
  std::string file = "log.csv";
};

/// Writes a row when due and at the end of training. A number that was reported on another step
/// gets a row for that step. Restarts do not change the final contents of the file.
///
/// A file with other columns is quarantined. A session without a saver only appends, and throws
/// `ConfigError` for such a file. So does a session without a directory, or with
/// `Storage::in_place`.
class CsvLogHook : public PeriodicHook {
 public:
  ///@{
  /// Throws `ConfigError` if `names` is empty, or if `file` has a directory.
  explicit CsvLogHook(CsvLogOptions options);
  CsvLogHook(Names names, Trigger when)
      : CsvLogHook(CsvLogOptions{std::move(names), std::move(when)}) {}
  ///@}

  Place place() const override { return Place::logging; }
  bool chief_only() const override { return true; }
  RUNHOOK_INLINE void track(Variables& state) override;
  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;
  RUNHOOK_INLINE void resume_step(SessionRunContext& context) override;
  RUNHOOK_INLINE void before_checkpoint(SessionRunContext& context) override;
  RUNHOOK_INLINE void on_stop(SessionRunContext& context) override;
  RUNHOOK_INLINE void end(SessionRunContext& context) override;
  RUNHOOK_INLINE void on_error(SessionRunContext& context, std::exception_ptr error) override;

 private:
  struct Cell {
    std::int64_t step = -1;
    double number = 0;
  };

  RUNHOOK_INLINE void before_due_run(SessionRunContext& context, SessionRunArgs& args) override;
  RUNHOOK_INLINE void after_due_run(SessionRunContext& context,
                                    const SessionRunValues& values) override;

  std::string format_header() const;
  void rewind_to_checkpoint(SessionRunContext& context, const StorageClient& storage,
                            const std::filesystem::path& path);
  void seek_to_end(const StorageClient& storage, const std::filesystem::path& path);
  void append_rows(const SessionRunContext& context);
  void flush_rows(const SessionRunContext& context);
  void close_file(const SessionRunContext& context);

  CsvLogOptions options_;
  std::unique_ptr<DirectoryLock> lock_;
  std::optional<StorageFile> file_;
  std::uint64_t file_size_ = 0;
  std::int64_t written_step_ = 0;
  Duration last_flush_time_{};
  std::vector<Cell> cells_;
  std::string buffer_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/csv_log_hook-inl.hpp"
#endif
