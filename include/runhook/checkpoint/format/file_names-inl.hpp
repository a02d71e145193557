#pragma once

#include "runhook/checkpoint/format/file_names.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE std::string format_checkpoint_name(const CheckpointFileName& name) {
  return name.rank ? format_message("ckpt-{:08}.rank-{}.safetensors", name.step, *name.rank)
                   : format_message("ckpt-{:08}.safetensors", name.step);
}

RUNHOOK_INLINE std::optional<CheckpointFileName> parse_checkpoint_name(std::string_view name) {
  std::string_view remainder = name;
  if (take_field(remainder, '-') != "ckpt") return std::nullopt;
  const std::optional<std::int64_t> step = parse_integer(take_field(remainder, '.'));
  if (!step || *step < 0) return std::nullopt;
  take_field(remainder, '-');
  const CheckpointFileName parsed{*step, parse_integer(take_field(remainder, '.'))};
  return name == format_checkpoint_name(parsed) ? std::optional(parsed) : std::nullopt;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
