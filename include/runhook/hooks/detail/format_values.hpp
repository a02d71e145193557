#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runhook/hooks/names.hpp"
#include "runhook/session/session_run_context.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Such as "loss = 0.25, accuracy = 0.9 (step 100)", with the calling hook's means. Given
/// `after_step`, it omits the values that are no newer. Otherwise a name that has no value yet
/// shows "n/a".
std::string format_latest_values(const SessionRunValues& values, const Names& names,
                                 std::optional<std::int64_t> after_step, int precision = 6);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/detail/format_values-inl.hpp"
#endif
