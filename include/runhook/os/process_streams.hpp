#pragma once

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "runhook/core/error.hpp"
#include "runhook/os/process.hpp"

namespace runhook::inline RUNHOOK_ABI::detail::os {

/// The three standard streams of a program, as files without names: they never fill as a pipe does,
/// and a kill leaves nothing behind.
class ProcessStreams {
 public:
  explicit ProcessStreams(std::string_view input) {
    for (auto& file : files_) file.reset(std::tmpfile());
    if (!files_[0] || !files_[1] || !files_[2] ||
        (!input.empty() && std::fwrite(input.data(), input.size(), 1, get_file(0)) != 1) ||
        std::fseek(get_file(0), 0, SEEK_SET) != 0)
      throw IoError("cannot write a temporary file", {errno, std::generic_category()});
  }

  std::FILE* get_file(int index) const { return files_[static_cast<std::size_t>(index)].get(); }

  ProcessResult collect_result(std::optional<int> status) const {
    return {status, read_stream(get_file(1)), read_stream(get_file(2))};
  }

 private:
  struct Closer {
    void operator()(std::FILE* file) const { (void)std::fclose(file); }
  };

  static std::string read_stream(std::FILE* file) {
    const long size = std::fseek(file, 0, SEEK_END) == 0 ? std::ftell(file) : -1;
    std::string text(static_cast<std::size_t>(size < 0 ? 0 : size), '\0');
    if (size < 0 || std::fseek(file, 0, SEEK_SET) != 0 ||
        std::fread(text.data(), 1, text.size(), file) != text.size())
      throw IoError("cannot read a temporary file", {errno, std::generic_category()});
    return text;
  }

  std::array<std::unique_ptr<std::FILE, Closer>, 3> files_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail::os
