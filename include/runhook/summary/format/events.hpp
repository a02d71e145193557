#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "runhook/core/containers.hpp"
#include "runhook/summary/format/protobuf.hpp"
#include "runhook/summary/summary_sink.hpp"
#include "runhook/tensor/kernels/histogram.hpp"

// TensorBoard's messages. A "value" here is the fields of a Summary.Value that follow its tag.

namespace runhook::inline RUNHOOK_ABI::detail::events {

using protobuf::Message;

// The field numbers of Event, Summary and Summary.Value.
inline constexpr unsigned wall_time_field = 1;
inline constexpr unsigned step_field = 2;
inline constexpr unsigned file_version_field = 3;
inline constexpr unsigned summary_field = 5;
inline constexpr unsigned session_log_field = 7;
inline constexpr unsigned value_field = 1;
inline constexpr unsigned tag_field = 1;

inline constexpr std::string_view hparams_tag = "_hparams_/session_start_info";

/// The most bytes that `write_point` adds to the tag and the value.
inline constexpr std::size_t max_point_overhead = 9 + 4 * (1 + protobuf::max_varint_size);

Message encode_file_version(double wall_time);
/// Makes TensorBoard's Python readers discard every point from `step` on.
Message encode_session_start(double wall_time, std::int64_t step);

/// Says that the points after it were written at `running_step` or later. TensorBoard ignores it.
Message encode_step_marker(double wall_time, std::int64_t running_step);
std::optional<std::int64_t> parse_step_marker(std::string_view event);

/// Encodes an Event with one Summary.Value, and returns the end of the output.
[[gnu::always_inline]] inline char* write_point(char* output, double wall_time, std::int64_t step,
                                                std::string_view tag, std::string_view value) {
  using namespace protobuf;
  const std::size_t value_size = get_field_size(tag.size()) + value.size();
  output = store_unaligned(output, encode_key(wall_time_field, WireType::fixed64));
  output = store_unaligned(output, wall_time);
  output = store_unaligned(output, encode_key(step_field, WireType::varint));
  output = write_varint(output, static_cast<std::uint64_t>(step));
  output = write_field_header(output, summary_field, get_field_size(value_size));
  output = write_field_header(output, value_field, value_size);
  output = write_field_header(output, tag_field, tag.size());
  return write_bytes(write_bytes(output, tag), value);
}

struct Point {
  std::string_view tag;
  std::int64_t step = 0;
};

/// The inverse of `write_point`. Returns nothing for other events.
std::optional<Point> parse_point(std::string_view event);

/// `last_steps` has the highest step of each tag.
void update_last_step(StringMap<std::int64_t>& last_steps, const Point& point);

/// Single precision, since TensorBoard's default reader drops scalars that are doubles.
inline std::array<char, 5> encode_scalar(double number) {
  constexpr unsigned simple_value = 2;
  std::array<char, 5> value{protobuf::encode_key(simple_value, protobuf::WireType::fixed32)};
  store_unaligned(value.data() + 1, static_cast<float>(number));
  return value;
}

Message encode_histogram(const Histogram& histogram);
Message encode_image(std::string_view encoded, std::uint32_t row_count, std::uint32_t column_count);
Message encode_text(std::string_view text);
/// Throws `ConfigError` for a name or text that is not UTF-8.
Message encode_hparams(const HParams& hparams, double wall_time);

}  // namespace runhook::inline RUNHOOK_ABI::detail::events

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/summary/format/events-inl.hpp"
#endif
