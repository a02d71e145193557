#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "runhook/core/bytes.hpp"
#include "runhook/core/function_ref.hpp"
#include "runhook/io/storage_file.hpp"

// The framing of event files: a length, its checksum, the payload, and its checksum.

namespace runhook::inline RUNHOOK_ABI::detail {

inline constexpr std::size_t record_header_size = 12;
inline constexpr std::size_t record_overhead = 16;

/// Records that have yet to be written.
class RecordBuffer {
 public:
  std::size_t get_size() const { return size_; }
  void clear_records() { size_ = 0; }

  /// `encode` writes a payload of at most `max_size` bytes at its argument, and returns the end.
  template <class Encode>
  [[gnu::always_inline]] void add_record(std::size_t max_size, const Encode& encode) {
    const std::size_t required_size = size_ + max_size + record_overhead;
    if (required_size > bytes_.size()) bytes_.resize(std::max(required_size, 2 * bytes_.size()));
    char* payload = &bytes_[size_ + record_header_size];
    const auto length = static_cast<std::uint64_t>(encode(payload) - payload);
    store_unaligned(payload - record_header_size, length);
    size_ += length + record_overhead;
  }

  void add_record(std::string_view payload);

  /// Fills in the checksums, which is faster in one batch, and returns the records.
  std::string_view finalize_records();

 private:
  std::string bytes_;
  std::size_t size_ = 0;
};

/// Visits the payloads from `offset` up to the first record that is truncated or damaged.
void for_each_record(StorageFile& file, std::uint64_t offset,
                     FunctionRef<void(std::string_view)> visit);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/summary/format/records-inl.hpp"
#endif
