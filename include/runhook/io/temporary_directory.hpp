#pragma once

#include <filesystem>
#include <system_error>

#include "runhook/core/format.hpp"
#include "runhook/core/path.hpp"
#include "runhook/os/host.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A new directory that only this user can access, removed with its contents on destruction.
class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    do {
      path_ = join_path(std::filesystem::temp_directory_path(),
                        format_message("runhook-{:016x}", os::generate_random_bits()));
    } while (!std::filesystem::create_directory(path_));
    std::filesystem::permissions(path_, std::filesystem::perms::owner_all);
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const Path& get_path() const { return path_; }

 private:
  Path path_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
