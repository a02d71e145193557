#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runhook/checkpoint/checkpoint_reader.hpp"
#include "runhook/checkpoint/format/header.hpp"
#include "runhook/checkpoint/format/header_parser.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/crc32c.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/path.hpp"
#include "runhook/core/text.hpp"
#include "runhook/io/storage_client.hpp"
#include "runhook/tensor/kernels/chunks.hpp"
#include "runhook/tensor/kernels/convert.hpp"
#include "runhook/tensor/kernels/copy.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

/// Why `entry`, which must begin at `expected_begin`, is invalid, or an empty string.
inline std::string_view find_entry_error(const TensorEntry& entry, std::uint64_t expected_begin) {
  if (entry.begin != expected_begin || entry.end < entry.begin)
    return "overlaps another or leaves a gap";
  const std::optional<DType> dtype = parse_dtype(entry.dtype);
  auto byte_count = static_cast<std::int64_t>(dtype ? size_of(*dtype) : 1);
  bool is_empty = false;
  for (const std::int64_t size : entry.shape) {
    is_empty = is_empty || size == 0;
    if (size != 0 && __builtin_mul_overflow(byte_count, size, &byte_count))
      return "has a size that overflows";
  }
  if (dtype && entry.end - entry.begin != static_cast<std::uint64_t>(is_empty ? 0 : byte_count))
    return "has offsets that do not match its shape";
  return {};
}

}  // namespace detail

RUNHOOK_INLINE CheckpointReader::CheckpointReader(const detail::Path& path, const Storage& storage)
    : file_(StorageClient(storage).open_file(path)), file_size_(file_.get_size()) {
  const std::string bytes = read_header_bytes();
  data_offset_ = bytes.size();
  verify_header_checksum(bytes);
  auto header = detail::parse_header(std::string_view(bytes).substr(detail::length_field_size));
  if (!header) throw_damaged(header.error());
  entries_.swap(header->entries);
  metadata_.swap(header->metadata);
  index_entries();
  assign_checksums();
}

RUNHOOK_INLINE CheckpointReader::CheckpointReader(CheckpointReader&&) noexcept = default;
RUNHOOK_INLINE CheckpointReader& CheckpointReader::operator=(CheckpointReader&&) noexcept = default;
RUNHOOK_INLINE CheckpointReader::~CheckpointReader() = default;

RUNHOOK_INLINE const TensorEntry* CheckpointReader::find(std::string_view name) const {
  const auto found = entry_index_.find(name);
  return found == entry_index_.end() ? nullptr : &entries_[found->second];
}

RUNHOOK_INLINE std::optional<std::int64_t> CheckpointReader::step() const {
  return detail::get_integer(metadata_, detail::step_key);
}

RUNHOOK_INLINE void CheckpointReader::verify() {
  for (const TensorEntry& entry : entries_) verify(entry);
}

RUNHOOK_INLINE void CheckpointReader::verify(const TensorEntry& entry) {
  if (!has_checksums_) return;
  Cursor cursor{entry.begin, &buffers_};
  skip_bytes(cursor, entry.end - entry.begin);
  verify_checksum(entry, cursor.crc);
}

RUNHOOK_INLINE void CheckpointReader::read(const TensorEntry& entry,
                                           const MutableTensorView& target) {
  using namespace detail;
  if (!parse_dtype(entry.dtype) || Shape(entry.shape) != target.shape()) {
    throw CheckpointError(format_message("{} in {} is {} {}, which cannot be read into {}",
                                         quote_json(entry.name), format_path(path()), entry.dtype,
                                         to_string(Shape(entry.shape)), to_string(target.shape())));
  }
  read_chunks(entry, std::nullopt,
              [&](FunctionRef<void(const MutableTensorView&)> fill) { fill(target); });
}

RUNHOOK_INLINE void CheckpointReader::read_chunks(
    const TensorEntry& entry, std::optional<std::int64_t> row,
    FunctionRef<void(FunctionRef<void(const MutableTensorView&)> fill)> provide_targets) {
  using namespace detail;
  const auto require = [&](bool is_satisfied) {
    if (!is_satisfied)
      throw CheckpointError(format_message(
          "{} in {} is {} {}, which does not match the memory that it is read into",
          quote_json(entry.name), format_path(path()), entry.dtype, to_string(Shape(entry.shape))));
  };
  const std::optional<DType> stored_dtype = parse_dtype(entry.dtype);
  require(stored_dtype && (!row || (!entry.shape.empty() && *row >= 0 && *row < entry.shape[0])));
  std::uint64_t remaining_size =
      (entry.end - entry.begin) / static_cast<std::uint64_t>(row ? entry.shape[0] : 1);
  Cursor cursor{entry.begin + static_cast<std::uint64_t>(row.value_or(0)) * remaining_size,
                &buffers_};
  provide_targets([&](const MutableTensorView& target) {
    const std::uint64_t stored_size =
        static_cast<std::uint64_t>(target.size()) * size_of(*stored_dtype);
    require(stored_size <= remaining_size);
    remaining_size -= stored_size;
    read_view(cursor, *stored_dtype, target);
  });
  require(remaining_size == 0);
  if (!row) verify_checksum(entry, cursor.crc);
}

RUNHOOK_INLINE void CheckpointReader::throw_damaged(std::string_view reason) const {
  throw DamagedCheckpointError(
      detail::format_message("{} is damaged: {}", detail::format_path(path()), reason));
}

RUNHOOK_INLINE std::string CheckpointReader::read_header_bytes() {
  using namespace detail;
  if (file_size_ < length_field_size)
    throw_damaged(format_message("it has only {} bytes", file_size_));
  const auto length = load_unaligned<std::uint64_t>(file_.read_string(0, length_field_size).data());
  if (length > file_size_ - length_field_size)
    throw_damaged(
        "it is shorter than its header length, so it is truncated or is not a safetensors file");
  if (length > max_header_size)
    throw_damaged(
        format_message("its header has {} bytes, and the limit is {}", length, max_header_size));
  return file_.read_string(0, length_field_size + length);
}

/// This precedes parsing, so that a newer format is never mistaken for damage.
RUNHOOK_INLINE void CheckpointReader::verify_header_checksum(std::string_view bytes) {
  using namespace detail;
  constexpr std::size_t checksum_end = header_checksum_offset + checksum_digit_count;
  has_checksums_ = bytes.size() >= checksum_end &&
                   bytes.substr(length_field_size).starts_with(header_checksum_prefix);
  if (!has_checksums_) return;
  if (bytes.substr(header_checksum_offset, checksum_digit_count) != compute_header_checksum(bytes))
    throw_damaged("its header fails its checksum");
  bytes.remove_prefix(checksum_end);
  if (!bytes.starts_with(version_prefix)) throw_damaged("it has no format version");
  bytes.remove_prefix(version_prefix.size());
  const std::string_view version = take_field(bytes, '"');
  if (version != format_version && version != "1") {
    throw CheckpointError(format_message(
        "{} has format version {}, and this runhook reads up to version {}: upgrade runhook",
        format_path(path()), quote_json(version), format_version));
  }
}

RUNHOOK_INLINE void CheckpointReader::index_entries() {
  using namespace detail;
  const auto by_offset = [](const TensorEntry& a, const TensorEntry& b) {
    return a.begin != b.begin ? a.begin < b.begin : a.end < b.end;
  };
  if (!std::is_sorted(entries_.begin(), entries_.end(), by_offset)) {
    // Heapsort, which is a fraction of the code of `std::sort`. Only other tools' files need it.
    std::make_heap(entries_.begin(), entries_.end(), by_offset);
    std::sort_heap(entries_.begin(), entries_.end(), by_offset);
  }
  entry_index_.reserve(entries_.size());
  std::uint64_t data_size = 0;
  for (const TensorEntry& entry : entries_) {
    const bool is_new = entry_index_.try_emplace(entry.name, entry_index_.size()).second;
    const std::string_view error = is_new ? find_entry_error(entry, data_size) : "appears twice";
    if (!error.empty())
      throw_damaged(format_message("the entry {} {}", quote_json(entry.name), error));
    data_size = entry.end;
  }
  if (data_size != file_size_ - data_offset_)
    throw_damaged(format_message("it has {} bytes of data, and its header describes {}",
                                 file_size_ - data_offset_, data_size));
}

RUNHOOK_INLINE void CheckpointReader::assign_checksums() {
  using namespace detail;
  if (!has_checksums_) {
    const auto key = metadata_.lower_bound(reserved_key_prefix);
    if (key == metadata_.end() || !key->first.starts_with(reserved_key_prefix)) return;
    throw_damaged(
        "its header has no checksum. A tool that rewrites a checkpoint must remove the "
        "\"runhook.\" metadata");
  }
  std::string_view digits = get_text(metadata_, data_checksums_key);
  if (digits.size() != entries_.size() * checksum_digit_count)
    throw_damaged("it does not have one checksum for each tensor");
  for (TensorEntry& entry : entries_) {
    const std::optional<std::uint64_t> crc =
        parse_hexadecimal(digits.substr(0, checksum_digit_count));
    if (!crc) throw_damaged("it has a checksum that is not hexadecimal");
    entry.crc32c = static_cast<std::uint32_t>(*crc);
    digits.remove_prefix(checksum_digit_count);
  }
}

RUNHOOK_INLINE void CheckpointReader::advance_cursor(Cursor& cursor, std::string_view bytes) const {
  if (has_checksums_) cursor.crc = detail::compute_crc32c(bytes, cursor.crc);
  cursor.offset += bytes.size();
}

RUNHOOK_INLINE std::string_view CheckpointReader::read_next_bytes(Cursor& cursor,
                                                                  std::size_t size) {
  const std::string_view bytes =
      cursor.buffers->read_ahead.read_bytes(file_, file_size_, data_offset_ + cursor.offset, size);
  advance_cursor(cursor, bytes);
  return bytes;
}

RUNHOOK_INLINE void CheckpointReader::read_chunk(Cursor& cursor, DType stored_dtype,
                                                 const MutableTensorView& chunk) {
  const std::size_t size = chunk.size_bytes();
  // Conversion also normalizes a stored bool to 0 or 1.
  const bool needs_conversion = stored_dtype != chunk.dtype() || stored_dtype == DType::boolean;
  if (!needs_conversion && chunk.is_packed() && size >= detail::ReadAheadBuffer::window_size / 8) {
    file_.read_bytes(data_offset_ + cursor.offset, {chunk.data(), size});
    return advance_cursor(cursor, {chunk.data(), size});
  }
  const auto count = static_cast<std::size_t>(chunk.size());
  const char* elements = read_next_bytes(cursor, count * size_of(stored_dtype)).data();
  if (needs_conversion) {
    char* converted = cursor.buffers->scratch.reserve_bytes(size).data();
    detail::convert_elements(stored_dtype, elements, count, chunk.dtype(), converted);
    elements = converted;
  }
  detail::copy_tensor({elements, chunk.dtype(), chunk.shape()}, chunk);
}

RUNHOOK_INLINE void CheckpointReader::read_view(Cursor& cursor, DType stored_dtype,
                                                const MutableTensorView& target) {
  using namespace detail;
  // Conversion uses a second buffer, and the stored type may be the wider one. A packed target
  // needs no buffer, so it takes fewer system calls.
  std::size_t chunk_size = choose_chunk_size(target);
  if (stored_dtype != target.dtype()) {
    chunk_size /= 8;
  } else if (target.is_packed()) {
    chunk_size *= 4;
  }
  for_each_chunk(target, chunk_size, [&](const TensorView& chunk) {
    read_chunk(cursor, stored_dtype, cast_to_mutable(chunk));
  });
}

RUNHOOK_INLINE void CheckpointReader::skip_bytes(Cursor& cursor, std::uint64_t size) {
  for (const std::uint64_t end = cursor.offset + size; cursor.offset < end;)
    read_next_bytes(
        cursor, std::min<std::uint64_t>(end - cursor.offset, detail::ReadAheadBuffer::window_size));
}

RUNHOOK_INLINE void CheckpointReader::verify_checksum(const TensorEntry& entry,
                                                      std::uint32_t crc) const {
  if (crc != entry.crc32c)
    throw_damaged(detail::format_message("the data of {} fails its checksum",
                                         detail::quote_json(entry.name)));
}

}  // namespace runhook::inline RUNHOOK_ABI
