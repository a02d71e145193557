#pragma once

#include <utility>

#include "runhook/checkpoint/checkpoint_writer.hpp"
#include "runhook/checkpoint/restore_plan.hpp"
#include "runhook/checkpoint/saver.hpp"
#include "runhook/checkpoint/shard_layout.hpp"
#include "runhook/checkpoint/snapshot.hpp"
#include "runhook/io/atomic_file_writer.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE void Saver::save(const detail::Path& path) const {
  detail::ItemTree::finalize_initial_sizes(variables_, false);
  detail::TrackedItems items = detail::flatten_variables(variables_);
  detail::ProcessGroup single_process(nullptr);
  detail::ShardIndex().update_layouts(items, single_process);  // A shard must be the whole tensor.
  detail::Snapshot snapshot(std::move(items));
  snapshot.throw_unless_restorable();
  const StorageClient client(storage_);
  client.create_directories(path.parent_path());
  AtomicFileWriter writer(client, path);
  detail::write_checkpoint(snapshot, {}, detail::NonFinitePolicy::allow, writer,
                           storage_.thread_count);
  writer.publish_file();
}

RUNHOOK_INLINE void Saver::restore(const detail::Path& path, const RestoreOptions& options) const {
  using namespace detail;
  TensorSource source(path, storage_);
  ItemTree::finalize_initial_sizes(variables_, true);
  RestorePlan plan(source, ItemTree::list_items(variables_),
                   {.kind = RestoreKind::restore,
                    .conversion = options.convert ? Conversion::any : Conversion::exact,
                    .thread_count = storage_.thread_count});
  plan.throw_if_incompatible();
  plan.verify_then_load();
  ItemTree::call_restore_callbacks(variables_);
}

}  // namespace runhook::inline RUNHOOK_ABI
