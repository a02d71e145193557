#pragma once

#include <charconv>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace fashion {

inline constexpr std::string_view usage =
    R"(Trains an MLP on Fashion-MNIST. Kill it and run it again: it goes on, to the same bits.

  --dir DIR      checkpoints and summaries (runs/fashion_mnist)
  --steps N      the last step (6000)
  --data DIR     the four .gz files (/usr/share/datasets/fashion-mnist)
  --mirror DIR   keep a copy of the run there, and resume from it if --dir is lost.
                 rclone://REMOTE:PATH names an object store
  --help
)";

struct Flags {
  std::string dir = "runs/fashion_mnist";
  std::int64_t steps = 6000;
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string mirror;
  bool help = false;

  /// Takes `--name value` and `--name=value`.
  explicit Flags(std::span<char*> arguments) {
    for (std::size_t i = 0; i < arguments.size() && !help; ++i) {
      const std::string argument = arguments[i];
      const std::string name = argument.substr(0, argument.find('='));
      const auto value = [&] {
        std::string text = name != argument         ? argument.substr(name.size() + 1)
                           : ++i < arguments.size() ? arguments[i]
                                                    : "";
        if (text.empty()) throw std::runtime_error(name + " needs a value");
        return text;
      };
      if (name == "--help" || name == "-h") {
        help = true;
      } else if (name == "--dir") {
        dir = value();
      } else if (name == "--steps") {
        steps = parse_steps(value());
      } else if (name == "--data") {
        data = value();
      } else if (name == "--mirror") {
        mirror = value();
      } else {
        throw std::runtime_error("unknown option " + argument + "; see --help");
      }
    }
  }

 private:
  static std::int64_t parse_steps(const std::string& text) {
    std::int64_t number = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, number).ptr != end || number < 1)
      throw std::runtime_error("--steps needs a whole number of 1 or more, not " + text);
    return number;
  }
};

/// `word` as a shell reads it back.
inline std::string shell_word(const std::string& word) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
  if (word.find_first_not_of(plain) == std::string::npos) return word;
  std::string out = "'";
  for (const char c : word) out += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return out + "'";
}

}  // namespace fashion
