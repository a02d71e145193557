#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/clock.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// What a checkpoint's metadata carries to the next process. A rollback undoes only the hooks'
/// texts.
class RunStatistics {
 public:
  int recovery_count = 0;
  Duration longest_save{};

  void add_save_time(Duration duration) { longest_save = std::max(longest_save, duration); }

  std::string_view get_hook_text(std::string_view key) const {
    return get_hook_metadata(hook_metadata_, key);
  }
  void set_hook_text(std::string_view key, std::string_view text) {
    if (!is_utf8(key) || !is_utf8(text))
      throw ConfigError(format_message("the metadata {} is not UTF-8", quote_json(key)));
    set_text(hook_metadata_, std::string(hook_key_prefix).append(key), text);
  }

  void write_to(Metadata& metadata) const {
    set_integer(metadata, recovery_count_key, recovery_count);
    set_integer(metadata, longest_save_key, longest_save.count());
    for (const auto& [key, text] : hook_metadata_) set_text(metadata, key, text);
  }

  void read_from(const Metadata& metadata) {
    recovery_count = static_cast<int>(get_integer(metadata, recovery_count_key).value_or(0));
    longest_save = Duration(get_integer(metadata, longest_save_key).value_or(0));
  }

  void restore_hook_texts(const Metadata& metadata) {
    for (const auto& [key, text] : metadata) {
      if (key.starts_with(hook_key_prefix)) set_text(hook_metadata_, key, text);
    }
  }

 private:
  Metadata hook_metadata_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
