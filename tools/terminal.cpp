#include "terminal.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#if defined(_WIN32)
#include <io.h>
#else
#include <unistd.h>
#endif

namespace cli {

std::string escape_controls(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  std::string escaped;
  for (std::size_t i = 1; i + 1 < quoted.size(); ++i) {
    if (quoted[i] == '\\' && (quoted[i + 1] == '"' || quoted[i + 1] == '\\')) ++i;
    escaped += quoted[i];
  }
  return escaped;
}

void print_line(std::string_view text) { fmt::print("{}\n", escape_controls(text)); }

void print_error(std::string_view text) {
  // It must not throw, even if the stream is closed.
  (void)std::fputs(fmt::format("runhook: {}\n", escape_controls(text)).c_str(), stderr);
}

void print_table(const Table& rows) {
  constexpr std::size_t max_width = 80;  // One long name must not pad every row.
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::clamp(escape_controls(row[i]).size(), widths[i], max_width);
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i)
      line += fmt::format("{:<{}}  ", escape_controls(row[i]), widths[i]);
    fmt::print("{}\n", line.erase(line.find_last_not_of(' ') + 1));
  }
}

void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

std::string format_size(std::uint64_t byte_count) {
  auto size = static_cast<double>(byte_count);
  const char* unit = "B";
  for (const char* larger_unit : {"KiB", "MiB", "GiB", "TiB"}) {
    if (size < 1000) break;
    size /= 1024;
    unit = larger_unit;
  }
  return fmt::format("{:.3g} {}", size, unit);
}

std::string format_time(double seconds_since_1970) {
  if (!(seconds_since_1970 >= 0 && seconds_since_1970 < 1e11)) return "unknown";
  return fmt::format("{:%F %T} UTC", fmt::gmtime(static_cast<std::time_t>(seconds_since_1970)));
}

Progress::~Progress() {
  if (is_shown_) (void)std::fputs("\r\x1b[K", stderr);
}

void Progress::add_bytes(std::uint64_t size) {
  done_size_ += size;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_time_ < interval || ::isatty(2) == 0) return;
  last_time_ = now;
  is_shown_ = true;
  fmt::print(stderr, "\r{}: {:.0f}% of {}\x1b[K", action_,
             100.0 * static_cast<double>(done_size_) /
                 static_cast<double>(std::max(total_size_, done_size_)),
             format_size(total_size_));
}

}  // namespace cli
