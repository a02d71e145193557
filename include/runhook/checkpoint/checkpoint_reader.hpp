#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/tensor_entry.hpp"
#include "runhook/core/containers.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/function_ref.hpp"
#include "runhook/io/read_ahead_buffer.hpp"
#include "runhook/io/storage.hpp"
#include "runhook/tensor/tensor_view.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {
class BlockReader;
class TensorLoader;
}  // namespace detail

/// A safetensors file of runhook or another tool, read through one descriptor. Every member throws
/// `DamagedCheckpointError` for invalid bytes and `IoError` for a failed read.
class CheckpointReader {
 public:
  /// Reads and validates the header. Throws `CheckpointError` for a newer format version.
  explicit CheckpointReader(const std::filesystem::path& path, const Storage& storage = {});
  ///@{
  /// Transfers the open file.
  CheckpointReader(CheckpointReader&&) noexcept;
  CheckpointReader& operator=(CheckpointReader&&) noexcept;
  ///@}
  ~CheckpointReader();

  /// As it was opened.
  const std::filesystem::path& path() const { return file_.get_path(); }
  /// In bytes, including the header.
  std::uint64_t get_file_size() const { return file_size_; }
  /// In the order of their data.
  const std::vector<TensorEntry>& entries() const { return entries_; }
  /// The entry of this name, or null.
  const TensorEntry* find(std::string_view name) const;
  /// Includes runhook's own keys, which `get_checkpoint_info` decodes.
  const Metadata& metadata() const { return metadata_; }
  /// False for another tool's file, of which only the structure can be checked.
  bool has_checksums() const { return has_checksums_; }
  /// Only a session's checkpoints have a step.
  std::optional<std::int64_t> step() const;

  ///@{
  /// Checks the checksum of every tensor, or of one. It does nothing unless `has_checksums()`.
  void verify();
  void verify(const TensorEntry& entry);
  ///@}

  /// Reads a tensor into memory of its shape and of any type and layout. It verifies while reading,
  /// so `target` may have changed when it throws. Throws `CheckpointError` for another shape, or a
  /// stored type that runhook does not support.
  void read(const TensorEntry& entry, const MutableTensorView& target);

  /// The same, into the views that `provide_targets` passes on, which are consecutive in row-major
  /// order. Given a `row`, it reads only that part of the first dimension, and does not verify it.
  void read_chunks(
      const TensorEntry& entry, std::optional<std::int64_t> row,
      FunctionRef<void(FunctionRef<void(const MutableTensorView&)> fill)> provide_targets);

 private:
  friend class detail::BlockReader;
  friend class detail::TensorLoader;

  /// Threads can read at the same time, each with its own cursor and buffers.
  struct Cursor {
    std::uint64_t offset;
    detail::TransferBuffers* buffers;
    std::uint32_t crc = 0;
  };

  [[noreturn]] void throw_damaged(std::string_view reason) const;
  std::string read_header_bytes();
  void verify_header_checksum(std::string_view bytes);
  void index_entries();
  void assign_checksums();
  void advance_cursor(Cursor& cursor, std::string_view bytes) const;
  std::string_view read_next_bytes(Cursor& cursor, std::size_t size);
  void read_chunk(Cursor& cursor, DType stored_dtype, const MutableTensorView& chunk);
  void read_view(Cursor& cursor, DType stored_dtype, const MutableTensorView& target);
  void skip_bytes(Cursor& cursor, std::uint64_t size);
  void verify_checksum(const TensorEntry& entry, std::uint32_t crc) const;

  StorageFile file_;
  std::uint64_t file_size_;
  std::uint64_t data_offset_ = 0;
  bool has_checksums_ = false;
  std::vector<TensorEntry> entries_;
  Metadata metadata_;
  detail::NameIndex entry_index_;
  detail::TransferBuffers buffers_;
  const TensorEntry* verified_entry_ = nullptr;  // By the last `BlockReader`.
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/checkpoint_reader-inl.hpp"
#endif
