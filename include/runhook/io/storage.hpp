#pragma once

#include "runhook/io/file_system.hpp"

namespace runhook::inline RUNHOOK_ABI {

class Executor;

/// How files are accessed and written.
struct Storage {
  /// For mounts without rename or append, such as buckets: each file is written once, sequentially,
  /// under its final name. A checkpoint that a crash truncates then fails its checksum.
  bool in_place = false;
  /// Borrowed. Null means `system_file_system()`.
  FileSystem* file_system = nullptr;
  /// The threads that share one snapshot, save or restore, the caller's included. They end with it.
  /// It must be 1 or more, and above 1, `file_system` must be thread-safe.
  int thread_count = 1;
  /// Borrowed. It runs the background work of `async_save`. Null means a new thread for each task.
  Executor* executor = nullptr;
};

}  // namespace runhook::inline RUNHOOK_ABI
