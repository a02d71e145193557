#pragma once

#include <string_view>
#include <system_error>

#include "runhook/core/error.hpp"
#include "runhook/core/function_ref.hpp"
#include "runhook/core/path.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Repeats `operation` while it fails with EINTR.
std::error_code retry_on_interrupt(FunctionRef<std::error_code()> operation);

/// If `error` is set, throws an `IoError` such as "cannot <action> <path>: <cause>".
void throw_if_failed(std::error_code error, std::string_view action, const Path& path);

bool is_not_found(std::error_code error);
/// ESTALE, by which NFS reports a file that another client may have removed.
bool is_stale(std::error_code error);
bool is_unsupported(std::error_code error);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/io/io_errors-inl.hpp"
#endif
