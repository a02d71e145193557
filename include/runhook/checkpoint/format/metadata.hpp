#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runhook/checkpoint/tensor_entry.hpp"
#include "runhook/core/function_ref.hpp"
#include "runhook/tensor/shape.hpp"

// The metadata keys of a session's checkpoints, which docs/format.md describes.

namespace runhook::inline RUNHOOK_ABI::detail {

inline constexpr std::string_view reserved_key_prefix = "runhook.";
inline constexpr std::string_view data_checksums_key = "runhook.data_crc32c";
inline constexpr std::string_view format_key = "runhook.format";
inline constexpr std::string_view size_key_prefix = "runhook.size.";
inline constexpr std::string_view columns_suffix = " columns";
inline constexpr std::string_view initial_size_key_prefix = "runhook.initial_size.";
inline constexpr std::string_view shards_key_prefix = "runhook.shards.";
inline constexpr std::string_view chunks_key_prefix = "runhook.chunks.";
inline constexpr std::string_view step_key = "runhook.step";
inline constexpr std::string_view save_time_key = "runhook.time";
inline constexpr std::string_view best_step_key = "runhook.best_step";
inline constexpr std::string_view former_best_steps_key = "runhook.former_best_steps";
inline constexpr std::string_view rank_count_key = "runhook.ranks";
inline constexpr std::string_view save_id_key = "runhook.save_id";
inline constexpr std::string_view resume_from_key = "runhook.resume_from";
inline constexpr std::string_view run_id_key = "runhook.run_id";
inline constexpr std::string_view branches_key = "runhook.branches";
inline constexpr std::string_view recovery_count_key = "runhook.recoveries";
inline constexpr std::string_view hook_key_prefix = "runhook.hook.";
inline constexpr std::string_view longest_save_key = "runhook.longest_save_ns";
inline constexpr std::string_view reported_key_prefix = "runhook.reported.";
inline constexpr std::string_view events_key_prefix = "runhook.events.";
inline constexpr std::string_view mean_key_prefix = "runhook.mean.";
inline constexpr std::string_view source_key_prefix = "runhook.source.";
inline constexpr std::string_view final_key_prefix = "runhook.final.";
inline constexpr std::string_view postponed_key = "runhook.postponed";
inline constexpr std::string_view setting_count_key = "runhook.settings";
inline constexpr std::string_view hparam_key_prefix = "runhook.hparam.";
inline constexpr std::string_view option_key_prefix = "runhook.option.";

/// An empty string if the key is absent.
std::string_view get_text(const Metadata& metadata, std::string_view key);
std::optional<std::int64_t> get_integer(const Metadata& metadata, std::string_view key);
void set_text(Metadata& metadata, std::string_view key, std::string_view text);
void set_integer(Metadata& metadata, std::string_view key, std::int64_t value);

/// Visits the keys that begin with `prefix`, without it.
void for_each_with_prefix(const Metadata& metadata, std::string_view prefix,
                          FunctionRef<void(std::string_view name, std::string_view text)> visit);

/// The value of `save_id_key` in a rank file that belongs to the main file with `metadata`.
std::string format_rank_save_id(const Metadata& metadata, std::int64_t rank);

/// Such as "2,3".
std::string format_size(const Shape& size);
std::optional<Shape> parse_size(std::string_view text);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/format/metadata-inl.hpp"
#endif
