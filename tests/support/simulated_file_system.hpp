#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <runhook/io/file_system.hpp>
#include <runhook/io/storage.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

/// An in-memory file system that tracks which data and directory entries are synced, so that tests
/// can inject an error into any operation and simulate a power failure.
class SimulatedFileSystem final : public runhook::FileSystem {
  using Path = std::filesystem::path;

 public:
  /// The unsynced changes that persist after a power failure.
  enum class PersistedChanges {
    none,
    /// All directory changes, and the first half of each file's new data followed by zeros.
    entries_and_torn_data,
    /// Only removals, which is the worst case for checkpoint rotation.
    removals,
  };

  /// If set, called before each operation. A nonzero result makes the operation fail with it.
  std::function<std::error_code(std::string_view operation, std::string_view path)> interceptor;
  /// The maximum number of bytes that one read or write transfers.
  std::size_t max_transfer_bytes = SIZE_MAX;
  /// Simulates an object store mount: no rename or update, and data is durable only after `close`.
  bool is_write_once = false;

  runhook::Storage get_storage() { return {.in_place = is_write_once, .file_system = this}; }

  /// Makes `operation` fail with `error_number` on every path that contains `path_substring`.
  /// Replaces `interceptor`.
  void inject_error(std::string_view operation, int error_number,
                    std::string_view path_substring = {}) {
    interceptor = [error_number, failing_operation = std::string(operation),
                   substring = std::string(path_substring)](std::string_view current_operation,
                                                            std::string_view path) {
      const bool matches = current_operation == failing_operation && path.contains(substring);
      return matches ? std::error_code(error_number, std::generic_category()) : std::error_code();
    };
  }

  void simulate_power_failure(PersistedChanges persisted) {
    const bool tears_data = persisted == PersistedChanges::entries_and_torn_data;
    if (tears_data) synced_entries_ = entries_;
    if (persisted == PersistedChanges::removals) {
      for (const std::string& key : unsynced_removals_) synced_entries_.erase(key);
    }
    entries_.clear();
    // A directory sorts before its entries, so it is restored before them.
    for (const auto& [key, node] : synced_entries_) {
      if (!is_directory(get_parent(key))) continue;
      if (tears_data && node->bytes.size() > node->synced_bytes.size()) {
        node->synced_bytes =
            node->bytes.substr(0, (node->bytes.size() + node->synced_bytes.size()) / 2);
        node->synced_bytes.resize(node->bytes.size());
      }
      node->bytes = node->synced_bytes;
      entries_.emplace_hint(entries_.end(), key, node);
    }
    synced_entries_ = entries_;
    unsynced_removals_.clear();
  }

  /// Bypasses `interceptor`. Throws `std::out_of_range` if `path` does not exist.
  std::string read_file(const Path& path) const { return entries_.at(make_key(path))->bytes; }

  /// Creates or replaces a file durably. Bypasses `interceptor`.
  void write_file(const Path& path, std::string_view bytes) {
    const std::string key = make_key(path);
    entries_[key] = synced_entries_[key] = std::make_shared<Node>(
        Node{.bytes = std::string(bytes), .synced_bytes = std::string(bytes)});
  }

  /// Returns the sorted paths of all files and directories, with '/' as the separator.
  std::vector<std::string> list_paths() const {
    std::vector<std::string> paths;
    paths.reserve(entries_.size());
    for (const auto& [key, node] : entries_) paths.push_back(key);
    return paths;
  }

  std::error_code open(const Path& path, runhook::OpenMode mode,
                       std::unique_ptr<runhook::FileHandle>& handle) override {
    std::string key = make_key(path);
    if (const auto error = intercept_operation("open", key)) return error;
    if (is_write_once && mode == runhook::OpenMode::update) return make_unsupported_error();
    if (!is_directory(get_parent(key)) ||
        (mode == runhook::OpenMode::read && !entries_.contains(key)))
      return make_not_found_error();
    std::shared_ptr<Node>& node = entries_[key];
    if (!node) node = std::make_shared<Node>();
    if (mode == runhook::OpenMode::create) node->bytes.clear();
    handle = std::make_unique<Handle>(*this, std::move(key), node);
    return {};
  }

  std::error_code list(const Path& directory,
                       std::vector<runhook::DirectoryEntry>& entries) override {
    const std::string parent = make_key(directory);
    if (const auto error = intercept_operation("list", parent)) return error;
    if (!is_directory(parent)) return make_not_found_error();
    entries.clear();
    for (const auto& [key, node] : entries_) {
      if (get_parent(key) == parent)
        entries.push_back({key.substr(key.rfind('/') + 1), node->is_directory});
    }
    return {};
  }

  std::error_code create_directory(const Path& directory) override {
    std::string key = make_key(directory);
    if (const auto error = intercept_operation("create_directory", key)) return error;
    std::shared_ptr<Node>& node = entries_[std::move(key)];
    if (!node) node = std::make_shared<Node>(Node{.is_directory = true});
    return {};
  }

  std::error_code sync_directory(const Path& directory) override {
    std::string parent = make_key(directory);
    if (const auto error = intercept_operation("sync_directory", parent)) return error;
    if (parent == ".") parent.clear();
    const auto is_child = [&](const std::string& key) { return get_parent(key) == parent; };
    std::erase_if(unsynced_removals_, is_child);
    std::erase_if(synced_entries_, [&](const auto& entry) {
      return is_child(entry.first) && !entries_.contains(entry.first);
    });
    for (const auto& [key, node] : entries_) {
      if (is_child(key)) synced_entries_[key] = node;
    }
    return {};
  }

  std::error_code rename(const Path& from, const Path& to) override {
    const std::string key = make_key(from);
    if (const auto error = intercept_operation("rename", key)) return error;
    if (is_write_once) return make_unsupported_error();
    auto entry = entries_.extract(key);
    if (!entry) return make_not_found_error();
    entries_[make_key(to)] = std::move(entry.mapped());
    return {};
  }

  std::error_code remove(const Path& path) override {
    const std::string key = make_key(path);
    if (const auto error = intercept_operation("remove", key)) return error;
    unsynced_removals_.insert(key);
    return entries_.erase(key) == 1 ? std::error_code() : make_not_found_error();
  }

 private:
  struct Node {
    bool is_directory = false;
    bool is_locked = false;
    std::string bytes{};
    std::string synced_bytes{};
  };

  // Keyed on strings, which are much cheaper to copy and compare than `std::filesystem::path`.
  using EntryMap = std::map<std::string, std::shared_ptr<Node>, std::less<>>;

  class Handle final : public runhook::FileHandle {
   public:
    Handle(SimulatedFileSystem& file_system, std::string key, std::shared_ptr<Node> node)
        : file_system_(&file_system), key_(std::move(key)), node_(std::move(node)) {}
    ~Handle() override {
      if (holds_lock_) node_->is_locked = false;
      if (file_system_->is_write_once && has_written_) node_->bytes = node_->synced_bytes;
    }

    std::error_code read(std::uint64_t offset, std::span<char> buffer,
                         std::size_t& count) override {
      if (const auto error = intercept_operation("read")) return error;
      count = node_->bytes.copy(buffer.data(),
                                std::min(buffer.size(), file_system_->max_transfer_bytes),
                                std::min<std::size_t>(offset, node_->bytes.size()));
      return {};
    }

    /// A failed write stores the first half of `bytes`, unless it was interrupted or canceled.
    std::error_code write(std::uint64_t offset, std::string_view bytes,
                          std::size_t& count) override {
      const std::error_code error = intercept_operation("write");
      if (error && (error == std::errc::interrupted || error == std::errc::operation_canceled))
        return error;
      if (file_system_->is_write_once && offset > node_->bytes.size())
        return make_unsupported_error();
      count = std::min(error ? bytes.size() / 2 : bytes.size(), file_system_->max_transfer_bytes);
      node_->bytes.resize(std::max<std::size_t>(node_->bytes.size(), offset + count));
      bytes.copy(&node_->bytes[offset], count);
      has_written_ = true;
      return error;
    }

    std::error_code size(std::uint64_t& bytes) override {
      bytes = node_->bytes.size();
      return intercept_operation("size");
    }

    std::error_code truncate(std::uint64_t bytes) override {
      if (const auto error = intercept_operation("truncate")) return error;
      node_->bytes.resize(bytes);
      return {};
    }

    /// A failed sync discards the unsynced data, as Linux may, so a retry would report success
    /// although the data is lost.
    std::error_code sync() override {
      const std::error_code error = intercept_operation("sync");
      if (!error) {
        if (!file_system_->is_write_once) node_->synced_bytes = node_->bytes;
      } else if (error == std::errc::io_error || error == std::errc::no_space_on_device) {
        node_->bytes = node_->synced_bytes;
      }
      return error;
    }

    std::error_code close() override {
      const std::error_code error = intercept_operation("close");
      if (!error && file_system_->is_write_once) node_->synced_bytes = node_->bytes;
      return error;
    }

    std::error_code try_lock() override {
      if (const auto error = intercept_operation("lock")) return error;
      if (node_->is_locked) return std::make_error_code(std::errc::operation_would_block);
      node_->is_locked = holds_lock_ = true;
      return {};
    }

   private:
    std::error_code intercept_operation(std::string_view operation) const {
      return file_system_->intercept_operation(operation, key_);
    }

    SimulatedFileSystem* file_system_;
    std::string key_;
    std::shared_ptr<Node> node_;
    bool holds_lock_ = false;
    bool has_written_ = false;
  };

  static std::string make_key(const Path& path) {
    return Path::preferred_separator == '/' ? path.string() : path.generic_string();
  }

  /// Returns the key of the parent directory. The working directory has the empty key.
  static std::string_view get_parent(std::string_view key) {
    const std::size_t separator_index = key.rfind('/');
    return separator_index == std::string_view::npos ? std::string_view()
                                                     : key.substr(0, separator_index);
  }

  static std::error_code make_not_found_error() {
    return std::make_error_code(std::errc::no_such_file_or_directory);
  }
  static std::error_code make_unsupported_error() {
    return std::make_error_code(std::errc::function_not_supported);
  }

  std::error_code intercept_operation(std::string_view operation, std::string_view key) const {
    return interceptor ? interceptor(operation, key) : std::error_code();
  }

  bool is_directory(std::string_view key) const {
    if (key.empty()) return true;
    const auto entry = entries_.find(key);
    return entry != entries_.end() && entry->second->is_directory;
  }

  EntryMap entries_;
  EntryMap synced_entries_;
  std::set<std::string> unsynced_removals_;
};
