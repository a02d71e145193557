#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "runhook/io/file_system.hpp"
#include "runhook/io/object_directory.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Presents an object store as a directory with atomic renames, so that one mirror implementation
/// serves both. Staging files and lock files exist only in this process: renaming the former is the
/// put, and locking the latter is the claim. A failed request throws instead of returning a code.
class ObjectFileSystem final : public FileSystem {
 public:
  explicit ObjectFileSystem(const std::shared_ptr<ObjectStore>& store);

  /// The directory that stands for the store.
  const std::filesystem::path& get_root() const { return root_; }
  ObjectDirectory& get_objects() { return objects_; }

  [[gnu::cold]] RUNHOOK_INLINE std::error_code open(const std::filesystem::path& path,
                                                    OpenMode mode,
                                                    std::unique_ptr<FileHandle>& handle) override;
  [[gnu::cold]] RUNHOOK_INLINE std::error_code list(const std::filesystem::path& directory,
                                                    std::vector<DirectoryEntry>& entries) override;
  std::error_code create_directory(const std::filesystem::path& /*directory*/) override {
    return {};
  }
  std::error_code sync_directory(const std::filesystem::path& /*directory*/) override { return {}; }
  [[gnu::cold]] RUNHOOK_INLINE std::error_code rename(
      const std::filesystem::path& source, const std::filesystem::path& destination) override;
  [[gnu::cold]] RUNHOOK_INLINE std::error_code remove(const std::filesystem::path& path) override;
  [[gnu::cold]] RUNHOOK_INLINE bool import_file(const std::filesystem::path& system_source,
                                                const std::filesystem::path& destination) override;
  [[gnu::cold]] RUNHOOK_INLINE bool export_file(
      const std::filesystem::path& source,
      const std::filesystem::path& system_destination) override;

 private:
  class Handle;

  /// Contents that the store does not have yet: `bytes` from `offset` on, or a file of the system.
  struct Draft {
    std::uint64_t offset = 0;
    std::string bytes{};
    std::filesystem::path system_path{};
  };

  std::string get_key(const std::filesystem::path& path) const;

  std::filesystem::path root_;
  ObjectDirectory objects_;
  StringMap<std::shared_ptr<Draft>> staged_drafts_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/io/object_file_system-inl.hpp"
#endif
