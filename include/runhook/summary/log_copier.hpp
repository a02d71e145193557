#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/tensor_entry.hpp"
#include "runhook/core/containers.hpp"
#include "runhook/io/storage_client.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Copies the event files and CSV logs of a run directory, and the event files of its
/// subdirectories, to another directory, which must exist. A growing file costs only its growth.
/// Use a new copier after the run has been restored. Failed file operations throw `IoError`.
class LogCopier {
 public:
  /// Copies its arguments, and accesses neither directory.
  LogCopier(const StorageClient& source_storage, std::filesystem::path source,
            const StorageClient& destination_storage, std::filesystem::path destination);

  /// Compares both directories. The run's events that only the destination has are quarantined.
  void copy_logs();
  /// Like `copy_logs`, into a run's own directory. It keeps the CSV files there that no
  /// `CsvLogHook` has written.
  void restore_logs();
  /// Whether the destination has the events that the checkpoint with this metadata records.
  bool has_events_of_checkpoint(const Metadata& metadata) const;
  /// Copies what the checkpoint with this metadata needs. Its amortized cost does not depend on the
  /// number of files.
  void copy_logs_of_checkpoint(const Metadata& metadata);

 private:
  /// The part of a source file that has been copied.
  struct CopiedPrefix {
    std::uint64_t size = 0;
    std::uint32_t tail_crc = 0;
  };

  // Each `subdirectory` is empty or ends in '/', and each `name` is relative to the run directory.
  void copy_directory(const std::string& subdirectory,
                      const std::vector<DirectoryEntry>& source_entries,
                      const std::vector<DirectoryEntry>& destination_entries);
  void copy_event_files(const detail::StringSet& names);
  void copy_file(const std::string& name);
  std::optional<StorageFile> open_source(const std::string& name) const;
  void replace_copy(const std::string& name, StorageFile& source) const;
  std::optional<std::uint64_t> find_copied_size(const std::string& name, StorageFile& source) const;
  void prepare_directory(std::string_view name);

  StorageClient source_storage_;
  std::filesystem::path source_;
  StorageClient destination_storage_;
  std::filesystem::path destination_;
  detail::StringMap<std::optional<CopiedPrefix>> growing_files_;
  detail::StringSet prepared_directories_;
  std::size_t calls_until_listing_ = 0;
  bool is_restoring_ = false;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/summary/log_copier-inl.hpp"
#endif
