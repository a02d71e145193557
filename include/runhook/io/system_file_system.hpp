#pragma once

#include "runhook/io/file_system.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The real file system. It has no state.
FileSystem& system_file_system();

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/io/system_file_system-inl.hpp"
#endif
