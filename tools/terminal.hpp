#pragma once

#include <chrono>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// All output passes through these functions, so that no text from a file can control the terminal.

namespace cli {

using Json = nlohmann::json;
using Table = std::vector<std::vector<std::string>>;

template <class T>
Json to_json_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

/// Control characters and invalid UTF-8 become escape sequences.
std::string escape_controls(std::string_view text);

void print_line(std::string_view text);
void print_error(std::string_view text);
void print_table(const Table& rows);
/// As one line of ASCII.
void print_json(const Json& json);

/// Such as "1.5 GiB".
std::string format_size(std::uint64_t byte_count);
/// Such as "2030-05-17 09:30:00 UTC".
std::string format_time(double seconds_since_1970);

/// A percentage on standard error, if that is a terminal and the work takes more than a moment.
class Progress {
 public:
  Progress(std::string_view action, std::uint64_t total_size)
      : action_(action), total_size_(total_size) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void add_bytes(std::uint64_t size);

 private:
  static constexpr std::chrono::milliseconds interval{200};

  std::string_view action_;
  std::uint64_t total_size_;
  std::uint64_t done_size_ = 0;
  bool is_shown_ = false;
  std::chrono::steady_clock::time_point last_time_ = std::chrono::steady_clock::now();
};

}  // namespace cli
