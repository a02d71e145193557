#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/core/containers.hpp"
#include "runhook/io/object_store.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The files of a mirror, as the objects of a store. It keeps the listing and recently used bytes,
/// so only a change costs a request.
///
/// A store has no locks. Instead, the last job to claim it owns it, and every change first checks
/// that.
///
/// A CSV log of more than `min_piece_size` grows by further objects, its tails, since uploading it
/// whole at each save would take quadratic time.
class ObjectDirectory {
 public:
  static constexpr std::uint64_t min_piece_size = 1 << 20;

  explicit ObjectDirectory(std::shared_ptr<ObjectStore> store);

  bool is_listed() const { return files_.has_value(); }
  /// The next call lists the store again.
  void discard_cache() { files_.reset(); }
  /// Takes the store from any earlier job, once. Later calls only check.
  void claim_store();
  /// The job has restored its state. From now on, a claim that an outage has delayed yields to a
  /// job that started later.
  void finish_start() { has_started_ = true; }
  /// Before `finish_start`, returns the store to the earlier job, which may not have noticed.
  void undo_claim();

  /// The names of the files and directories in `directory`, which is empty or ends in '/'. Those of
  /// directories end in '/'.
  StringSet list_names(std::string_view directory);
  std::optional<std::uint64_t> find_size(std::string_view key);
  /// At least one byte, unless the file ends at `offset`, and at most `size`. Valid until the next
  /// call.
  std::string_view read_bytes(std::string_view key, std::uint64_t offset, std::size_t size);
  void download_file(std::string_view key, const std::filesystem::path& destination);

  /// Where the object begins that a write at `offset` must replace or add.
  std::uint64_t find_piece_offset(std::string_view key, std::uint64_t offset);
  /// Replaces everything from `piece_offset` on.
  void write_piece(std::string_view key, std::uint64_t piece_offset, std::string bytes);
  void upload_file(std::string_view key, const std::filesystem::path& source);
  void move_file(std::string_view source_key, std::string_view destination_key);
  void remove_file(std::string_view key);
  /// Makes each file one object.
  void join_tails();

 private:
  struct File {
    std::vector<std::uint64_t> piece_ends{};
    std::uint64_t window_offset = 0;
    std::string window{};
  };

  StringMap<File>& get_files();
  File& get_file(std::string_view key);
  void set_window(File& file, std::uint64_t offset, std::string bytes);
  void remove_tails(std::string_view key, std::uint64_t last_kept_offset);
  std::string read_token() const;
  void throw_unless_owner();

  std::shared_ptr<ObjectStore> store_;
  std::string owner_token_;
  std::string previous_token_;
  bool has_claimed_ = false;
  bool has_started_ = false;
  std::optional<StringMap<File>> files_;
  StringSet tail_keys_;  // Also those that continue no file.
  std::size_t cached_size_ = 0;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/io/object_directory-inl.hpp"
#endif
