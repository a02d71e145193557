#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runhook/checkpoint/best_record.hpp"
#include "runhook/checkpoint/checkpoint_search.hpp"
#include "runhook/checkpoint/listing.hpp"
#include "runhook/core/path.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE std::vector<Checkpoint> list_checkpoints(const detail::Path& directory,
                                                        const Storage& storage) {
  return CheckpointStore(directory, storage).list_checkpoints();
}

RUNHOOK_INLINE void verify_checkpoint(const detail::Path& path, const Storage& storage) {
  CheckpointReader main_file(path, storage);
  main_file.verify();
  const CheckpointStore store(path.parent_path(), storage);
  for (std::int64_t rank = 0; rank < get_rank_file_count(main_file); ++rank)
    store.open_rank_file(main_file, rank).verify();
}

RUNHOOK_INLINE std::optional<detail::Path> latest_checkpoint(const detail::Path& directory,
                                                             const Storage& storage) {
  const CheckpointStore store(directory, storage);
  const std::vector<std::int64_t> steps = store.list_steps();
  if (steps.empty()) return std::nullopt;
  return store.get_path(steps.back());
}

RUNHOOK_INLINE std::optional<detail::Path> best_checkpoint(const detail::Path& directory,
                                                           const Storage& storage) {
  const CheckpointStore store(directory, storage);
  std::vector<std::int64_t> steps;
  std::optional<detail::Path> best_path;
  find_valid_checkpoint([&] { return steps = store.list_steps(); },
                        [&](std::int64_t step) {
                          const std::optional<std::int64_t> best_step = read_best_step(store, step);
                          if (!best_step) return;
                          if (store.get_client().has_file(store.get_path(*best_step))) {
                            best_path = store.get_path(*best_step);
                          } else if (store.list_steps() != steps) {
                            best_path = best_checkpoint(directory,
                                                        storage);  // A running job has replaced it.
                          }
                        });
  return best_path;
}

}  // namespace runhook::inline RUNHOOK_ABI
