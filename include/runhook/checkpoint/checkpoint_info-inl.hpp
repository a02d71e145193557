#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/checkpoint_info.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/containers.hpp"
#include "runhook/core/text.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE CheckpointInfo get_checkpoint_info(const Metadata& metadata) {
  using namespace detail;
  CheckpointInfo info{parse_bits(get_text(metadata, save_time_key))};
  std::vector<std::string> duplicate_names;
  for_each_with_prefix(
      metadata, reported_key_prefix, [&](std::string_view name, std::string_view text) {
        const std::string_view bare_name = name.substr(name.find('/') + 1);
        if (text.ends_with(" alias") &&
            text.starts_with(
                get_text(metadata, std::string(reported_key_prefix).append(bare_name))))
          duplicate_names.emplace_back(bare_name);
        if (const auto step = parse_integer(take_field(text, ' '));
            step && step != get_integer(metadata, step_key))
          info.metric_steps[std::string(name)] = *step;
        if (const auto number = parse_bits(take_field(text, ' ')))
          info.metrics[std::string(name)] = *number;
      });
  for (const std::string& name : duplicate_names) {
    info.metrics.erase(name);
    info.metric_steps.erase(name);
  }
  for_each_with_prefix(
      metadata, final_key_prefix, [&](std::string_view name, std::string_view text) {
        // The bare name of an evaluation's metric is there too.
        const bool is_qualified =
            name.contains('/') && !info.metrics.contains("eval/" + std::string(name));
        if (const auto number = parse_bits(text); number && is_qualified) {
          info.metrics[std::string(name)] = *number;
          info.metric_steps.erase(std::string(name));
        }
      });
  for_each_with_prefix(
      metadata, hparam_key_prefix,
      [&](std::string_view name, std::string_view text) { set_text(info.hparams, name, text); });
  return info;
}

}  // namespace runhook::inline RUNHOOK_ABI
