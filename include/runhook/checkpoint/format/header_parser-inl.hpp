#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <expected>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "runhook/checkpoint/format/header_parser.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/tensor/shape.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Receives the JSON as SAX events, so that it keeps only what it needs and stops at the first
/// error. nlohmann-json prescribes the names of the events; each returns whether to continue.
class HeaderEventHandler {
 public:
  /// The index of a sharded model has no entries, and its "weight_map" is read as the metadata.
  bool is_shard_index = false;
  ParsedHeader header;
  std::string error;

  bool null() { return get_expectation() == Expectation::metadata_object || skip_value(); }
  bool boolean(bool /*value*/) { return skip_value(); }
  bool number_integer(std::int64_t /*value*/) { return skip_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return skip_value(); }
  bool binary(nlohmann::json::binary_t& /*value*/) { return skip_value(); }

  bool number_unsigned(std::uint64_t value) {
    if (get_expectation() == Expectation::dimension) {
      if (get_entry().shape.size() == max_rank) return reject_entry("has more than 16 dimensions");
      if (value > std::uint64_t{std::numeric_limits<std::int64_t>::max()})
        return reject_entry("has a size that overflows");
      get_entry().shape.push_back(static_cast<std::int64_t>(value));
      return true;
    }
    if (get_expectation() != Expectation::offset || offset_count_ == 2) return skip_value();
    (offset_count_++ == 0 ? get_entry().begin : get_entry().end) = value;
    return true;
  }

  bool string(std::string& text) {
    if (get_expectation() == Expectation::metadata_value) {
      set_text(header.metadata, metadata_key_, text);
    } else if (get_expectation() == Expectation::dtype) {
      get_entry().dtype = text;
    } else {
      return skip_value();
    }
    return true;
  }

  bool key(std::string& text) {
    const std::string_view name = text;
    if (is_shard_index) {
      if (depth_ == 1) is_in_metadata_ = name == "weight_map";
      metadata_key_ = text;
    } else if (depth_ == 1) {
      is_in_metadata_ = name == "__metadata__";
      if (is_in_metadata_)
        return !std::exchange(has_metadata_, true) ||
               reject_header("its header has \"__metadata__\" twice");
      header.entries.push_back({.name = text});
      seen_fields_ = offset_count_ = 0;
    } else if (depth_ == 2 && is_in_metadata_) {
      metadata_key_ = text;
    } else if (depth_ == 2) {
      field_ = name == "dtype"          ? dtype_field
               : name == "shape"        ? shape_field
               : name == "data_offsets" ? offsets_field
                                        : 0;
      if ((seen_fields_ & field_) != 0) return reject_entry("has a field twice");
      seen_fields_ |= field_;
    }
    return true;
  }

  bool start_object(std::size_t /*size*/) {
    return (depth_ < 2 || skip_value()) && increase_depth();
  }
  bool start_array(std::size_t /*size*/) {
    return (get_expectation() == Expectation::array || skip_value()) && increase_depth();
  }

  bool end_object() {
    const bool is_complete =
        seen_fields_ == (dtype_field | shape_field | offsets_field) && offset_count_ == 2;
    return --depth_ != 1 || is_in_metadata_ || is_shard_index || is_complete ||
           reject_entry("lacks a dtype, a shape or two offsets");
  }

  bool end_array() {
    --depth_;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const std::exception& /*error*/) {
    return reject_header(format_message("its header is not valid JSON at byte {}", position));
  }

 private:
  /// What the next value must be.
  enum class Expectation {
    object,
    metadata_object,
    metadata_value,
    dtype,
    array,
    dimension,
    offset,
    anything
  };

  static constexpr std::size_t max_depth = 64;
  static constexpr unsigned dtype_field = 1;
  static constexpr unsigned shape_field = 2;
  static constexpr unsigned offsets_field = 4;

  Expectation get_expectation() const {
    if (is_shard_index && depth_ > 0 && !is_in_metadata_) return Expectation::anything;
    if (depth_ < 2)
      return depth_ == 1 && is_in_metadata_ ? Expectation::metadata_object : Expectation::object;
    if (is_in_metadata_) return Expectation::metadata_value;
    if (field_ == 0) return Expectation::anything;
    if (depth_ == 2) return field_ == dtype_field ? Expectation::dtype : Expectation::array;
    return field_ == shape_field ? Expectation::dimension : Expectation::offset;
  }

  /// Accepts a value that has no use only inside an unknown field.
  [[gnu::noinline]] bool skip_value() {
    if (get_expectation() == Expectation::anything) return true;
    if (depth_ == 0) return reject_header("its header is not a JSON object");
    if (is_in_metadata_)
      return reject_header(is_shard_index ? "its weight_map is not an object of strings"
                                          : "its metadata is not an object of strings");
    return reject_entry("has a value of the wrong kind");
  }

  bool increase_depth() {
    return ++depth_ <= max_depth || reject_header("its header is nested more than 64 deep");
  }

  [[gnu::noinline]] bool reject_header(std::string_view reason) {
    error = reason;
    return false;
  }

  [[gnu::noinline]] bool reject_entry(std::string_view reason) {
    return reject_header(format_message("the entry {} {}", quote_json(get_entry().name), reason));
  }

  TensorEntry& get_entry() { return header.entries.back(); }

  std::string metadata_key_;
  std::size_t depth_ = 0;
  unsigned field_ = 0;
  unsigned seen_fields_ = 0;
  unsigned offset_count_ = 0;
  bool is_in_metadata_ = false;
  bool has_metadata_ = false;
};

inline std::expected<ParsedHeader, std::string> parse_json(std::string_view json,
                                                           bool is_shard_index) {
  // nlohmann-json treats a NUL as the end of its input.
  if (json.contains('\0')) return std::unexpected("its header has a NUL byte");
  HeaderEventHandler handler;
  handler.is_shard_index = is_shard_index;
  if (!nlohmann::json::sax_parse(json.data(), json.data() + json.size(), &handler))
    return std::unexpected(std::move(handler.error));
  return std::move(handler.header);
}

RUNHOOK_INLINE std::expected<ParsedHeader, std::string> parse_header(std::string_view json) {
  return parse_json(json, false);
}

RUNHOOK_INLINE std::expected<Metadata, std::string> parse_shard_index(std::string_view json) {
  auto header = parse_json(json, true);
  if (!header) return std::unexpected(replace_all(header.error(), "its header", "it"));
  return std::move(header->metadata);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
