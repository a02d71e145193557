#pragma once

// A parser for TensorBoard event files that shares no code with the library. The tests in
// tests/interop check the same properties with TensorBoard's own readers.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <runhook/io/file_system.hpp>
#include <runhook/io/storage.hpp>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "support/files.hpp"
#include "support/reference_crc32c.hpp"
#include "support/steps.hpp"

/// Maps each summary tag to the steps of its points, in file order.
using TagSteps = std::map<std::string, Steps>;

namespace event_files {

inline std::uint64_t decode_little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    value |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  return value;
}

/// Removes the first `size` bytes from `input` and returns them.
inline std::string_view consume_bytes(std::string_view& input, std::size_t size) {
  if (size > input.size()) throw std::runtime_error("truncated protobuf field in an event file");
  const std::string_view bytes = input.substr(0, size);
  input.remove_prefix(size);
  return bytes;
}

inline std::uint64_t consume_varint(std::string_view& input) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const std::uint64_t byte = static_cast<unsigned char>(consume_bytes(input, 1)[0]);
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  throw std::runtime_error("varint longer than 10 bytes in an event file");
}

struct Field {
  std::uint64_t integer = 0;
  std::string_view bytes{};
};

/// Returns the first field of a protobuf `message` with `field_number`, or a default `Field`.
inline Field find_field(std::string_view message, std::uint64_t field_number) {
  enum WireType { varint = 0, fixed64 = 1, length_delimited = 2, fixed32 = 5 };
  while (!message.empty()) {
    const std::uint64_t key = consume_varint(message);
    Field field;
    switch (key & 7) {
      case varint: field.integer = consume_varint(message); break;
      case fixed64: field.bytes = consume_bytes(message, 8); break;
      case length_delimited: field.bytes = consume_bytes(message, consume_varint(message)); break;
      case fixed32: field.bytes = consume_bytes(message, 4); break;
      default: throw std::runtime_error("unknown protobuf wire type in an event file");
    }
    if (key >> 3 == field_number) return field;
  }
  return {};
}

/// Removes `size` bytes and their masked CRC-32C from `input`. Returns the bytes, or `nullopt` if
/// `input` is too short or the checksum differs.
inline std::optional<std::string_view> consume_checksummed(std::string_view& input,
                                                           std::uint64_t size) {
  constexpr std::size_t checksum_size = 4;
  if (input.size() < checksum_size || input.size() - checksum_size < size) return std::nullopt;
  const std::string_view bytes = consume_bytes(input, size);
  const std::uint32_t expected = std::rotr(compute_reference_crc32c(bytes), 15) + 0xA282EAD8U;
  if (decode_little_endian(consume_bytes(input, checksum_size)) != expected) return std::nullopt;
  return bytes;
}

/// Appends the points in `contents` to `tag_steps`. Like TensorBoard, stops at the first truncated
/// or corrupt record.
inline void parse_records(std::string_view contents, TagSteps& tag_steps) {
  constexpr std::uint64_t event_step = 2, event_summary = 5, summary_value = 1, value_tag = 1;
  while (const auto size_bytes = consume_checksummed(contents, 8)) {
    const auto event = consume_checksummed(contents, decode_little_endian(*size_bytes));
    if (!event) return;
    const Field value = find_field(find_field(*event, event_summary).bytes, summary_value);
    const std::string_view tag = find_field(value.bytes, value_tag).bytes;
    if (tag.empty()) continue;
    tag_steps[std::string(tag)].push_back(
        static_cast<std::int64_t>(find_field(*event, event_step).integer));
  }
}

inline void throw_if_error(std::error_code error) {
  if (error) throw std::system_error(error, "cannot read event files");
}

/// Returns the entry names of `directory` in sorted order, or none if it does not exist. A null
/// `file_system` selects the real one.
inline std::set<std::string> list_names(runhook::FileSystem* file_system,
                                        const std::filesystem::path& directory) {
  std::set<std::string> names;
  std::error_code error;
  if (file_system == nullptr) {
    for (const auto& entry : std::filesystem::directory_iterator(directory, error))
      names.insert(entry.path().filename().string());
  } else {
    std::vector<runhook::DirectoryEntry> entries;
    error = file_system->list(directory, entries);
    for (runhook::DirectoryEntry& entry : entries) names.insert(std::move(entry.name));
  }
  if (error != std::errc::no_such_file_or_directory) throw_if_error(error);
  return names;
}

inline std::string read_contents(runhook::FileSystem* file_system,
                                 const std::filesystem::path& path) {
  if (file_system == nullptr) return read_file(path);
  std::unique_ptr<runhook::FileHandle> handle;
  throw_if_error(file_system->open(path, runhook::OpenMode::read, handle));
  std::uint64_t size = 0;
  throw_if_error(handle->size(size));
  std::string contents(size, '\0');
  for (std::size_t offset = 0, count = 0; offset < size; offset += count) {
    throw_if_error(handle->read(offset, std::span(contents).subspan(offset), count));
    if (count == 0) throw_if_error(std::make_error_code(std::errc::io_error));
  }
  return contents;
}

}  // namespace event_files

/// Parses every event file in `directory`, in the order of their names.
inline TagSteps read_tag_steps(const std::filesystem::path& directory,
                               const runhook::Storage& storage = {}) {
  TagSteps tag_steps;
  for (const std::string& name : event_files::list_names(storage.file_system, directory)) {
    if (!name.contains("tfevents")) continue;
    event_files::parse_records(event_files::read_contents(storage.file_system, directory / name),
                               tag_steps);
  }
  return tag_steps;
}
