#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/checkpoint_reader.hpp"
#include "runhook/checkpoint/shard_layout.hpp"
#include "runhook/core/containers.hpp"
#include "runhook/core/function_ref.hpp"
#include "runhook/core/path.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// A name in the file that begins with `from` is read as beginning with `to`.
struct Rename {
  std::string from{};  ///< A prefix of the file's names.
  std::string to{};    ///< The prefix of the tracked names that replaces it.
};

namespace detail {

/// A tensor of a `TensorSource`, or one row of it.
struct SourceTensor {
  CheckpointReader* reader = nullptr;
  const TensorEntry* entry = nullptr;
  /// Among all the source's tensors, which are in file order.
  std::size_t index = 0;
  std::optional<std::int64_t> row{};

  Shape get_shape() const { return Shape(std::span(entry->shape).subspan(row ? 1 : 0)); }
};

/// A tensor as blocks: those of a checkpoint's rank files, or else one, which is `whole`.
struct ShardedTensor {
  std::string name;  ///< In the file.
  ShardLayout layout;
  std::optional<SourceTensor> whole{};
};

/// The tensors that a restore can load, by the names that the program uses.
class TensorSource {
 public:
  TensorSource(CheckpointReader reader, const Storage& storage);
  /// `path` is a safetensors file, the index of a sharded model, or a directory with a run or a
  /// model.
  TensorSource(const Path& path, const Storage& storage, std::vector<Rename> renames = {});

  const Path& get_path() const { return path_; }
  /// The only file, or the first shard.
  CheckpointReader& get_reader() { return readers_.front(); }
  const std::vector<SourceTensor>& get_tensors() const { return tensors_; }
  std::uint64_t get_byte_count() const;
  bool is_version_1() const;

  /// Also finds a tied tensor under its dropped name, and "name/3/field" as a row of a column.
  std::optional<SourceTensor> find_tensor(std::string_view name);
  /// With `accepts_whole`, also a tensor that is not stored in shards.
  std::optional<ShardedTensor> find_shards(std::string_view name, bool accepts_whole);
  /// Valid until the next call.
  SourceTensor open_block(const ShardedTensor& tensor, const ShardBlock& block);
  /// Visits the tensors under "<prefix>/" in the order of their names, which lose that prefix.
  void for_each_under(std::string_view prefix,
                      FunctionRef<void(std::string_view name, const SourceTensor&)> visit);
  /// The value of the metadata key `key_prefix` + `name`, or an empty string.
  std::string_view find_metadata(std::string_view key_prefix, std::string_view name) const;

 private:
  void open_index(const Storage& storage);
  void add_tensor(CheckpointReader& reader, const TensorEntry& entry) {
    tensors_.push_back({&reader, &entry, tensors_.size()});
  }
  void index_names();
  std::string apply_renames(std::string_view name) const;
  /// The names in the file that are read as `name`.
  std::vector<std::string> list_original_names(std::string_view name) const;
  std::optional<SourceTensor> find_original(std::string_view name) const;
  std::optional<SourceTensor> find_row(std::string_view name) const;

  Path path_;
  Storage storage_;
  std::vector<Rename> renames_;
  std::vector<CheckpointReader> readers_;
  bool has_rank_shards_ = false;
  std::map<std::int64_t, CheckpointReader> rank_readers_;
  std::vector<SourceTensor> tensors_;
  NameIndex shard_index_;                // By original name, for a sharded model.
  StringMap<std::size_t> sorted_names_;  // After renaming. It is built when first needed.
};

}  // namespace detail

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/tensor_source-inl.hpp"
#endif
