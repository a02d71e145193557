#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <sstream>
#include <string>
#include <system_error>

/// A new directory under the system's temporary directory, removed recursively on destruction.
class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    std::random_device entropy;
    do {
      path_ =
          std::filesystem::temp_directory_path() / ("runhook-test-" + std::to_string(entropy()));
    } while (!std::filesystem::create_directory(path_));
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& get_path() const { return path_; }

 private:
  std::filesystem::path path_;
};

inline std::string read_file(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

inline void write_file(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

/// Inverts the least significant bit of the last byte of the file.
inline void flip_last_bit(const std::filesystem::path& path) {
  std::string bytes = read_file(path);
  bytes.back() ^= 1;
  write_file(path, bytes);
}

/// Maps the path of each regular file to its contents, except the heartbeat, which every job
/// writes.
using DirectoryTree = std::map<std::filesystem::path, std::string>;

inline DirectoryTree read_directory_tree(const std::filesystem::path& directory) {
  DirectoryTree tree;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (entry.is_regular_file() && entry.path().filename() != ".runhook-status")
      tree[entry.path()] = read_file(entry.path());
  }
  return tree;
}
