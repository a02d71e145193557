#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/path.hpp"
#include "runhook/core/text.hpp"
#include "runhook/io/object_directory.hpp"
#include "runhook/io/storage_client.hpp"
#include "runhook/io/tail_files.hpp"
#include "runhook/os/host.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline constexpr std::string_view owner_key = ".runhook-owner";
inline constexpr std::size_t header_read_size = 256 << 10;

RUNHOOK_INLINE ObjectDirectory::ObjectDirectory(std::shared_ptr<ObjectStore> store)
    : store_(std::move(store)),
      owner_token_(format_message("{}{:016x} {}\n", format_bits(system_clock().wall_time()),
                                  os::generate_random_bits(), os::describe_current_process())) {}

RUNHOOK_INLINE void ObjectDirectory::claim_store() {
  constexpr std::size_t time_length = 16;  // A token begins with digits that sort as times do.
  const bool had_owner = get_files().contains(owner_key);
  if (has_claimed_ && had_owner) return throw_unless_owner();
  std::string previous_token = had_owner ? read_token() : "";
  if (has_started_ && previous_token.compare(0, time_length, owner_token_, 0, time_length) > 0)
    return throw_unless_owner();
  // A job that cannot rotate must fail now, and must not have stopped the earlier one.
  store_->put_object(".runhook-probe", "");
  store_->remove_object(".runhook-probe");
  store_->put_object(owner_key, owner_token_);
  previous_token_ = std::move(previous_token);
  has_claimed_ = true;
  if (had_owner) discard_cache();  // The earlier job may have uploaded more.
  get_files().try_emplace(std::string(owner_key), File{{owner_token_.size()}});
  // Where a put ends in a rename, a killed one leaves a file.
  for (const std::string& name : list_names("")) {
    if (name.starts_with("ckpt-") && name.ends_with(".partial")) remove_file(name);
  }
}

RUNHOOK_INLINE void ObjectDirectory::undo_claim() {
  if (!has_started_ && !previous_token_.empty() && read_token() == owner_token_)
    store_->put_object(owner_key, previous_token_);
}

RUNHOOK_INLINE StringSet ObjectDirectory::list_names(std::string_view directory) {
  StringSet names;
  const StringMap<File>& files = get_files();
  for (auto file = files.lower_bound(directory);
       file != files.end() && file->first.starts_with(directory); ++file) {
    const std::string_view name = std::string_view(file->first).substr(directory.size());
    // Other keys could lead out of the directory that they are fetched into.
    if (is_plain_file_name(name.substr(0, name.find('/'))))
      names.emplace(name.contains('/') ? name.substr(0, name.find('/') + 1) : name);
  }
  return names;
}

RUNHOOK_INLINE std::optional<std::uint64_t> ObjectDirectory::find_size(std::string_view key) {
  const auto found = get_files().find(key);
  return found == files_->end() ? std::nullopt : std::optional(found->second.piece_ends.back());
}

RUNHOOK_INLINE std::string_view ObjectDirectory::read_bytes(std::string_view key,
                                                            std::uint64_t offset,
                                                            std::size_t size) {
  File& file = get_file(key);
  if (offset >= file.piece_ends.back()) return {};
  if (offset < file.window_offset || offset >= file.window_offset + file.window.size()) {
    const auto end = std::upper_bound(file.piece_ends.begin(), file.piece_ends.end(), offset);
    const std::uint64_t begin = end == file.piece_ends.begin() ? 0 : *std::prev(end);
    // Of a large file, most reads are of the header. A log takes one request.
    const bool is_log = *end - begin <= 4 * min_piece_size;
    const std::uint64_t start = is_log ? begin : offset;
    const std::uint64_t count = std::min<std::uint64_t>(
        *end - start, offset == 0 && !is_log ? std::max(size, header_read_size) : 16 << 20);
    std::string bytes = store_->get_object(
        begin == 0 ? std::string(key) : format_tail_name(key, begin), start - begin, count);
    if (bytes.size() != count) {
      discard_cache();
      throw IoError(
          format_message("{}/{} has changed since it was listed", store_->get_name(), key),
          std::make_error_code(std::errc::no_such_file_or_directory));
    }
    set_window(file, start, std::move(bytes));
  }
  return std::string_view(file.window).substr(offset - file.window_offset, size);
}

RUNHOOK_INLINE void ObjectDirectory::download_file(std::string_view key, const Path& destination) {
  store_->download_object(key, destination);
}

RUNHOOK_INLINE std::uint64_t ObjectDirectory::find_piece_offset(std::string_view key,
                                                                std::uint64_t offset) {
  std::uint64_t piece_offset = 0;
  for (const std::uint64_t end : get_file(key).piece_ends) {
    if (end <= offset && end - piece_offset >= min_piece_size && key.ends_with(".csv"))
      piece_offset = end;
  }
  return piece_offset;
}

RUNHOOK_INLINE void ObjectDirectory::write_piece(std::string_view key, std::uint64_t piece_offset,
                                                 std::string bytes) {
  throw_unless_owner();
  const std::string object_key =
      piece_offset == 0 ? std::string(key) : format_tail_name(key, piece_offset);
  store_->put_object(object_key, bytes);
  File& file = get_files()[std::string(key)];
  if (piece_offset > 0) tail_keys_.insert(object_key);
  std::erase_if(file.piece_ends, [&](std::uint64_t end) { return end > piece_offset || end == 0; });
  file.piece_ends.push_back(piece_offset + bytes.size());
  set_window(file, piece_offset, std::move(bytes));
  remove_tails(key, piece_offset);
}

RUNHOOK_INLINE void ObjectDirectory::upload_file(std::string_view key, const Path& source) {
  StorageFile source_file = StorageClient().open_file(source);
  const std::uint64_t size = source_file.get_size();
  throw_unless_owner();
  store_->upload_object(key, source);
  File& file = get_files()[std::string(key)];
  file.piece_ends = {size};
  set_window(file, 0, source_file.read_string(0, std::min<std::uint64_t>(size, header_read_size)));
}

RUNHOOK_INLINE void ObjectDirectory::move_file(std::string_view source_key,
                                               std::string_view destination_key) {
  File moved{get_file(source_key).piece_ends};
  throw_unless_owner();
  store_->move_object(source_key, destination_key);
  files_->erase(std::string(source_key));
  (*files_)[std::string(destination_key)] = std::move(moved);
}

RUNHOOK_INLINE void ObjectDirectory::remove_file(std::string_view key) {
  if (!find_size(key)) return;
  throw_unless_owner();
  store_->remove_object(key);
  files_->erase(std::string(key));
}

RUNHOOK_INLINE void ObjectDirectory::join_tails() {
  for (const auto& [key, file] : get_files()) {
    if (file.piece_ends.size() == 1) continue;
    std::string bytes;
    while (bytes.size() < file.piece_ends.back())
      bytes += read_bytes(key, bytes.size(), min_piece_size);
    write_piece(key, 0, std::move(bytes));
  }
}

RUNHOOK_INLINE StringMap<ObjectDirectory::File>& ObjectDirectory::get_files() {
  if (files_) return *files_;
  StringMap<File> files;
  StringMap<std::uint64_t> tail_sizes;
  tail_keys_.clear();
  for (const ObjectInfo& object : store_->list_objects()) {
    if (is_tail_name(object.key)) {
      tail_sizes[*tail_keys_.insert(object.key).first] = object.size;
    } else {
      files[object.key].piece_ends = {object.size};
    }
  }
  for (auto& [key, file] : files) {
    while (const auto tail = tail_sizes.extract(format_tail_name(key, file.piece_ends.back())))
      file.piece_ends.push_back(file.piece_ends.back() + tail.mapped());
  }
  return files_.emplace(std::move(files));
}

RUNHOOK_INLINE ObjectDirectory::File& ObjectDirectory::get_file(std::string_view key) {
  if (!find_size(key))
    throw IoError(format_message("cannot read {}/{}", store_->get_name(), key),
                  std::make_error_code(std::errc::no_such_file_or_directory));
  return files_->find(key)->second;
}

RUNHOOK_INLINE void ObjectDirectory::set_window(File& file, std::uint64_t offset,
                                                std::string bytes) {
  constexpr std::size_t max_cached_size = 32 << 20;
  cached_size_ += bytes.size();
  if (cached_size_ > max_cached_size) {
    for (auto& [key, other] : *files_) std::string().swap(other.window);
    cached_size_ = bytes.size();
  }
  file.window_offset = offset;
  file.window = std::move(bytes);
}

RUNHOOK_INLINE void ObjectDirectory::remove_tails(std::string_view key,
                                                  std::uint64_t last_kept_offset) {
  const std::string prefix = format_tail_name(key, std::nullopt);
  for (auto tail = tail_keys_.lower_bound(prefix);
       tail != tail_keys_.end() && tail->starts_with(prefix);) {
    const auto offset = static_cast<std::uint64_t>(
        parse_integer(std::string_view(*tail).substr(prefix.size())).value_or(0));
    if (offset <= last_kept_offset) {
      ++tail;
      continue;
    }
    throw_unless_owner();
    store_->remove_object(*tail);
    tail = tail_keys_.erase(tail);
  }
}

RUNHOOK_INLINE std::string ObjectDirectory::read_token() const {
  return store_->get_object(owner_key, 0, 512);
}

RUNHOOK_INLINE void ObjectDirectory::throw_unless_owner() {
  const std::string token = read_token();
  if (token == owner_token_) return;
  if (token.empty())
    throw IoError(format_message("{}/{} has disappeared", store_->get_name(), owner_key));
  std::string_view holder = token;
  take_field(holder, ' ');
  throw TakeoverError(
      format_message("a later job, {}, has taken over the mirror {}, so this one stops",
                     quote_json(take_field(holder, '\n')), store_->get_name()));
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
