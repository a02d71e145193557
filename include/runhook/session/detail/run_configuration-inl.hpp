#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/session/detail/run_configuration.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE std::string escape_markdown(std::string_view text) {
  std::string output;
  for (const char character : text) {
    if (static_cast<unsigned char>(character) < 0x20 ||
        std::string_view("\\`*_[]<>&|!#~").contains(character)) {
      output += format_message("&#{};", static_cast<int>(character));
    } else {
      output += character;
    }
  }
  return output;
}

RUNHOOK_INLINE std::string format_hparam(const HParam& hparam, int precision) {
  if (const auto* number = std::get_if<double>(&hparam.value))
    return format_number(*number, precision);
  if (const auto* flag = std::get_if<bool>(&hparam.value)) return *flag ? "true" : "false";
  return *std::get_if<std::string>(&hparam.value);
}

RUNHOOK_INLINE RunConfiguration::RunConfiguration(HParams hparams, bool allows_changes)
    : hparams_(std::move(hparams)), allows_changes_(allows_changes) {
  for (const auto& [name, hparam] : hparams_) {
    const std::string text = format_hparam(hparam);
    if (!is_utf8(name) || !is_utf8(text))
      throw ConfigError(format_message("the hyperparameter {} is not UTF-8", quote_json(name)));
    add_setting(hparam_key_prefix, name,
                std::holds_alternative<std::string>(hparam.value) ? quote_json(text) : text);
  }
}

RUNHOOK_INLINE void RunConfiguration::declare_option(std::string_view name,
                                                     std::string_view value) {
  if (!is_utf8(name) || !is_utf8(value))
    throw ConfigError(format_message("the option {} is not UTF-8", quote_json(name)));
  add_setting(option_key_prefix, name, value);
}

RUNHOOK_INLINE void RunConfiguration::save_settings(Metadata& metadata) const {
  set_integer(metadata, setting_count_key, static_cast<std::int64_t>(settings_.size()));
  for (const auto& [key, value] : settings_) set_text(metadata, key, value);
}

RUNHOOK_INLINE void RunConfiguration::compare_settings(const Metadata& metadata,
                                                       WarningCallback warn) {
  change_rows_.clear();
  if (!get_integer(metadata, setting_count_key)) return;  // Format version 1 has no settings.
  std::string changes;
  for (const std::string_view prefix : {hparam_key_prefix, option_key_prefix}) {
    StringSet names;
    const auto add_name = [&](std::string_view name, std::string_view /*value*/) {
      names.insert(std::string(name));
    };
    for_each_with_prefix(metadata, prefix, add_name);
    for_each_with_prefix(settings_, prefix, add_name);
    for (const std::string& name : names) {
      const auto get_value = [key = std::string(prefix) += name](const Metadata& settings) {
        const std::string_view value = get_text(settings, key);
        return value.empty() ? "not set" : value;
      };
      const std::string_view old_value = get_value(metadata);
      const std::string_view new_value = get_value(settings_);
      if (old_value == new_value) continue;
      changes += format_message("\n  {}: {} -> {}", quote_json(name), old_value, new_value);
      change_rows_ += format_message("| {} | {} | {} |\n", escape_markdown(name),
                                     escape_markdown(old_value), escape_markdown(new_value));
    }
  }
  if (changes.empty()) return;
  const std::string message = format_message("the configuration has changed since step {}:{}",
                                             get_text(metadata, step_key), changes);
  if (allows_changes_) return warn(message);
  throw ConfigError(format_message(
      "{}\nRestore those values, or set allow_changed_hparams = true to resume with the new ones",
      message));
}

RUNHOOK_INLINE void RunConfiguration::write_changes(SummarySink& sink, std::int64_t step) {
  sink.text("configuration_changes",
            format_message("| Name | Old value | New value |\n|---|---|---|\n{}",
                           std::exchange(change_rows_, {})),
            step);
}

RUNHOOK_INLINE void RunConfiguration::add_setting(std::string_view prefix, std::string_view name,
                                                  std::string_view value) {
  set_text(settings_, std::string(prefix).append(name), value);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
