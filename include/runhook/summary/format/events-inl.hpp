#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/summary/format/events.hpp"

namespace runhook::inline RUNHOOK_ABI::detail::events {

/// A string tensor with no dimensions, for a plugin.
inline Message encode_plugin_value(std::string_view plugin, std::string_view plugin_content,
                                   std::string_view text) {
  constexpr unsigned tensor = 8, dtype = 1, string_type = 7, shape = 2, string_val = 8;
  constexpr unsigned metadata = 9, plugin_data = 1, plugin_name = 1, content = 2;
  Message value, data;
  data.add_bytes(plugin_name, plugin).add_bytes(content, plugin_content);
  value.add_bytes(
      tensor,
      Message().add_integer(dtype, string_type).add_bytes(shape, "").add_bytes(string_val, text));
  value.add_bytes(metadata, Message().add_bytes(plugin_data, data));
  return value;
}

RUNHOOK_INLINE Message encode_file_version(double wall_time) {
  Message event;
  event.add_double(wall_time_field, wall_time).add_bytes(file_version_field, "brain.Event:2");
  return event;
}

RUNHOOK_INLINE Message encode_session_start(double wall_time, std::int64_t step) {
  constexpr unsigned status = 1, start = 1;
  Message event;
  event.add_double(wall_time_field, wall_time)
      .add_integer(step_field, static_cast<std::uint64_t>(step));
  event.add_bytes(session_log_field, Message().add_integer(status, start));
  return event;
}

inline constexpr unsigned session_log_message_field = 3;
inline constexpr std::string_view step_marker_message = "runhook.running_step";

RUNHOOK_INLINE Message encode_step_marker(double wall_time, std::int64_t running_step) {
  Message event;
  event.add_double(wall_time_field, wall_time)
      .add_integer(step_field, static_cast<std::uint64_t>(running_step));
  event.add_bytes(session_log_field,
                  Message().add_bytes(session_log_message_field, step_marker_message));
  return event;
}

RUNHOOK_INLINE std::optional<std::int64_t> parse_step_marker(std::string_view event) {
  using protobuf::find_field;
  if (find_field(find_field(event, session_log_field).bytes, session_log_message_field).bytes !=
      step_marker_message)
    return std::nullopt;
  return static_cast<std::int64_t>(find_field(event, step_field).integer);
}

RUNHOOK_INLINE void update_last_step(StringMap<std::int64_t>& last_steps, const Point& point) {
  auto found = last_steps.find(point.tag);
  if (found == last_steps.end()) found = last_steps.emplace(point.tag, point.step).first;
  found->second = std::max(found->second, point.step);
}

RUNHOOK_INLINE std::optional<Point> parse_point(std::string_view event) {
  using protobuf::find_field;
  const std::string_view value =
      find_field(find_field(event, summary_field).bytes, value_field).bytes;
  const std::string_view tag = find_field(value, tag_field).bytes;
  if (tag.empty()) return std::nullopt;
  return Point{tag, static_cast<std::int64_t>(find_field(event, step_field).integer)};
}

RUNHOOK_INLINE Message encode_histogram(const Histogram& histogram) {
  constexpr unsigned histo = 5, min = 1, max = 2, num = 3, sum = 4, sum_squares = 5,
                     bucket_limit = 6, bucket = 7;
  const auto pack_doubles = [](const std::vector<double>& values) {
    return std::string_view(reinterpret_cast<const char*>(values.data()),
                            values.size() * sizeof(double));
  };
  const Moments& moments = histogram.moments;
  Message fields, value;
  fields.add_double(min, moments.min).add_double(max, moments.max).add_double(num, moments.count);
  fields.add_double(sum, moments.sum).add_double(sum_squares, moments.sum_squares);
  fields.add_bytes(bucket_limit, pack_doubles(histogram.limits));
  fields.add_bytes(bucket, pack_doubles(histogram.counts));
  value.add_bytes(histo, fields);
  return value;
}

RUNHOOK_INLINE Message encode_image(std::string_view encoded, std::uint32_t row_count,
                                    std::uint32_t column_count) {
  constexpr unsigned image = 4, height = 1, width = 2, encoded_image = 4;
  Message fields, value;
  fields.add_integer(height, row_count)
      .add_integer(width, column_count)
      .add_bytes(encoded_image, encoded);
  value.add_bytes(image, fields);
  return value;
}

RUNHOOK_INLINE Message encode_text(std::string_view text) {
  return encode_plugin_value("text", "", text);
}

RUNHOOK_INLINE Message encode_hparams(const HParams& hparams, double wall_time) {
  constexpr unsigned session_start_info = 3, entry = 1, key = 1, value = 2, start_time_secs = 5;
  constexpr unsigned number_value = 2, string_value = 3, bool_value = 4;
  Message info;
  for (const auto& [name, hparam] : hparams) {
    const auto* text = std::get_if<std::string>(&hparam.value);
    if (!is_utf8(name) || (text != nullptr && !is_utf8(*text)))
      throw ConfigError(format_message("the hyperparameter {} is not UTF-8", quote_json(name)));
    Message typed_value;
    if (text != nullptr) typed_value.add_bytes(string_value, *text);
    if (const auto* number = std::get_if<double>(&hparam.value))
      typed_value.add_double(number_value, *number);
    if (const auto* flag = std::get_if<bool>(&hparam.value))
      typed_value.add_integer(bool_value, *flag ? 1 : 0);
    info.add_bytes(entry, Message().add_bytes(key, name).add_bytes(value, typed_value));
  }
  info.add_double(start_time_secs, wall_time);
  return encode_plugin_value("hparams", Message().add_bytes(session_start_info, info), "");
}

}  // namespace runhook::inline RUNHOOK_ABI::detail::events
