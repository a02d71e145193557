#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "runhook/core/path.hpp"
#include "runhook/io/object_file_system.hpp"
#include "runhook/io/storage_client.hpp"
#include "runhook/io/system_file_system.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline bool is_staging_file(const Path& path) {
  return StorageClient::parse_staging_name(format_path(path.filename())).has_value();
}

/// It reads the store until its first write, and from then on a draft, which a sync or a close
/// puts.
class ObjectFileSystem::Handle final : public FileHandle {
 public:
  Handle(ObjectDirectory& objects, std::string key, std::shared_ptr<Draft> draft, bool is_private)
      : objects_(&objects),
        key_(std::move(key)),
        draft_(std::move(draft)),
        is_private_(is_private) {}

  [[gnu::cold]] std::error_code read(std::uint64_t offset, std::span<char> buffer,
                                     std::size_t& count) override {
    const std::string_view bytes =
        draft_ && offset >= draft_->offset
            ? std::string_view(draft_->bytes)
                  .substr(std::min<std::size_t>(offset - draft_->offset, draft_->bytes.size()))
            : objects_->read_bytes(key_, offset, buffer.size());
    count = bytes.copy(buffer.data(), buffer.size());
    return {};
  }

  [[gnu::cold]] std::error_code write(std::uint64_t offset, std::string_view bytes,
                                      std::size_t& count) override {
    if (!draft_) load_draft(offset);
    if (offset < draft_->offset || offset > draft_->offset + draft_->bytes.size())
      return std::make_error_code(std::errc::invalid_seek);
    draft_->bytes.replace(offset - draft_->offset, count = bytes.size(), bytes);
    return {};
  }

  [[gnu::cold]] std::error_code size(std::uint64_t& byte_count) override {
    byte_count =
        draft_ ? draft_->offset + draft_->bytes.size() : objects_->find_size(key_).value_or(0);
    return {};
  }

  [[gnu::cold]] std::error_code truncate(std::uint64_t byte_count) override {
    if (!draft_) load_draft(0);
    if (byte_count < draft_->offset) return std::make_error_code(std::errc::invalid_seek);
    draft_->bytes.resize(byte_count - draft_->offset);
    return {};
  }

  [[gnu::cold]] std::error_code sync() override {
    if (const auto draft = is_private_ ? nullptr : std::move(draft_))
      objects_->write_piece(key_, draft->offset, std::move(draft->bytes));
    return {};
  }

  [[gnu::cold]] std::error_code close() override { return sync(); }

  [[gnu::cold]] std::error_code try_lock() override {
    objects_->claim_store();
    return {};
  }

 private:
  void load_draft(std::uint64_t write_offset) {
    Draft draft{objects_->find_piece_offset(key_, write_offset)};
    for (std::string_view bytes;
         !(bytes = objects_->read_bytes(key_, draft.offset + draft.bytes.size(),
                                        ObjectDirectory::min_piece_size))
              .empty();)
      draft.bytes += bytes;
    draft_ = std::make_shared<Draft>(std::move(draft));
  }

  ObjectDirectory* objects_;
  std::string key_;
  std::shared_ptr<Draft> draft_;
  bool is_private_;
};

RUNHOOK_INLINE ObjectFileSystem::ObjectFileSystem(const std::shared_ptr<ObjectStore>& store)
    : root_(join_path({}, store->get_name())), objects_(store) {}

RUNHOOK_INLINE std::error_code ObjectFileSystem::open(const Path& path, OpenMode mode,
                                                      std::unique_ptr<FileHandle>& handle) {
  std::string key = get_key(path);
  const bool is_staged = is_staging_file(path);
  const bool is_private = is_staged || key.ends_with(".lock");
  std::shared_ptr<Draft> draft;
  if (mode == OpenMode::read && is_staged) {
    const auto found = staged_drafts_.find(key);
    if (found == staged_drafts_.end())
      return std::make_error_code(std::errc::no_such_file_or_directory);
    draft = found->second;
    if (!draft->system_path.empty())
      return system_file_system().open(draft->system_path, mode, handle);
  } else if (mode == OpenMode::create || is_private || !objects_.find_size(key)) {
    if (mode == OpenMode::read) return std::make_error_code(std::errc::no_such_file_or_directory);
    draft = std::make_shared<Draft>();
    if (is_staged) staged_drafts_[key] = draft;
  }
  handle = std::make_unique<Handle>(objects_, std::move(key), std::move(draft), is_private);
  return {};
}

RUNHOOK_INLINE std::error_code ObjectFileSystem::list(const Path& directory,
                                                      std::vector<DirectoryEntry>& entries) {
  const std::string key = get_key(directory);
  entries.clear();
  for (std::string name : objects_.list_names(key.empty() ? key : key + '/')) {
    const bool is_directory = name.ends_with('/');
    if (is_directory) name.pop_back();
    entries.push_back({std::move(name), is_directory});
  }
  return {};
}

RUNHOOK_INLINE std::error_code ObjectFileSystem::rename(const Path& source,
                                                        const Path& destination) {
  const auto staged = staged_drafts_.extract(get_key(source));
  if (!staged) {
    objects_.move_file(get_key(source), get_key(destination));
  } else if (staged.mapped()->system_path.empty()) {
    objects_.write_piece(get_key(destination), 0, std::move(staged.mapped()->bytes));
  } else {
    objects_.upload_file(get_key(destination), staged.mapped()->system_path);
  }
  return {};
}

/// Destructors remove staging files, so that must not throw.
RUNHOOK_INLINE std::error_code ObjectFileSystem::remove(const Path& path) {
  if (is_staging_file(path)) {
    staged_drafts_.erase(get_key(path));
  } else {
    objects_.remove_file(get_key(path));
  }
  return {};
}

RUNHOOK_INLINE bool ObjectFileSystem::import_file(const Path& system_source,
                                                  const Path& destination) {
  const auto staged = staged_drafts_.find(get_key(destination));
  if (staged == staged_drafts_.end()) return false;
  staged->second->system_path = system_source;
  return true;
}

/// A small file has been read whole along with its header.
RUNHOOK_INLINE bool ObjectFileSystem::export_file(const Path& source,
                                                  const Path& system_destination) {
  const std::string key = get_key(source);
  if (objects_.find_size(key) <= 4 * ObjectDirectory::min_piece_size) return false;
  objects_.download_file(key, system_destination);
  return true;
}

RUNHOOK_INLINE std::string ObjectFileSystem::get_key(const Path& path) const {
  std::string key;
  for (const Path& part : path.lexically_relative(root_)) {
    if (part != "." && !part.empty()) key.append(key.empty() ? "" : "/").append(format_path(part));
  }
  return key;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
