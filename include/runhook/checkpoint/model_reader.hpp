#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runhook/checkpoint/tensor_source.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// A tensor of a `ModelReader`.
struct ModelTensor {
  std::string name{};                  ///< As it was tracked.
  std::string dtype{};                 ///< As the file spells it.
  Shape shape{};                       ///< For a sharded tensor, its global shape.
  std::uint64_t byte_count = 0;        ///< As it is stored.
  std::optional<std::int64_t> rank{};  ///< Set for a per-rank variable.

  /// The type that needs no conversion. One that runhook does not support is read as bytes.
  DType get_native_dtype() const { return parse_dtype(dtype).value_or(DType::u8); }
  /// In elements of `get_native_dtype`.
  std::int64_t get_element_count() const {
    return static_cast<std::int64_t>(byte_count / size_of(get_native_dtype()));
  }
};

/// Reads any part of any tensor of a checkpoint or a model, with its shards joined, in bounded
/// memory. It throws as `CheckpointReader` does.
class ModelReader {
 public:
  /// `path` is as for `WarmStart::from`.
  explicit ModelReader(const std::filesystem::path& path, const Storage& storage = {});

  /// The file that `path` has selected.
  const std::filesystem::path& get_path() const { return source_.get_path(); }
  /// That file, or the first shard of a Hugging Face model.
  const CheckpointReader& get_main_file() { return source_.get_reader(); }
  /// The main file's tensors, then the sharded ones, and then those of each rank.
  const std::vector<ModelTensor>& get_tensors() const { return tensors_; }

  /// Fills `target`, which is contiguous with one dimension and may have any type, from
  /// `first_element` on in row-major order. What it reads has been verified. Throws `ConfigError`
  /// for a range beyond the tensor.
  void read_elements(const ModelTensor& tensor, std::int64_t first_element,
                     const MutableTensorView& target);

 private:
  CheckpointReader& open_rank_file(std::int64_t rank);
  void read_from_shards(const detail::ShardedTensor& shards, std::int64_t first_element,
                        MutableTensorView target);

  Storage storage_;
  detail::TensorSource source_;
  std::vector<ModelTensor> tensors_;
  std::optional<std::pair<std::int64_t, CheckpointReader>> rank_file_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/model_reader-inl.hpp"
#endif
