#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// One result of `ObjectStore::list_objects`.
struct ObjectInfo {
  std::string key{};       ///< Relative to the store's prefix.
  std::uint64_t size = 0;  ///< In bytes.
};

/// The objects under one prefix of a bucket. Keys are relative to it, with '/' between their parts.
/// One thread at a time calls it.
///
/// A put is atomic, durable, and checked against corruption in transit. A failure that may end by
/// itself is an `IoError`, and any other, such as a missing bucket or a wrong key, a `ConfigError`.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  /// For messages, so it must contain no secret.
  virtual std::string get_name() const = 0;

  /// In any order. It may omit the keys that have more than one '/'.
  virtual std::vector<ObjectInfo> list_objects() = 0;

  /// Returns fewer bytes if the object ends earlier, and none if it does not exist.
  virtual std::string get_object(std::string_view key, std::uint64_t offset,
                                 std::uint64_t size) = 0;
  /// Creates or replaces the object.
  virtual void put_object(std::string_view key, std::string_view bytes) = 0;

  /// Writes a whole object of any size to a file of the system's file system.
  virtual void download_object(std::string_view key, const std::filesystem::path& destination) = 0;
  /// Puts a file of the system's file system, of any size.
  virtual void upload_object(std::string_view key, const std::filesystem::path& source) = 0;

  /// It need not be atomic, but must remove the source last.
  virtual void move_object(std::string_view source_key, std::string_view destination_key) = 0;
  /// An object that does not exist is not an error.
  virtual void remove_object(std::string_view key) = 0;
};

}  // namespace runhook::inline RUNHOOK_ABI
