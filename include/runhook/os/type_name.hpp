#pragma once

#include <string>
#include <typeinfo>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A type's name as it is written in source code, without runhook's namespaces.
std::string get_type_name(const std::type_info& type);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/os/type_name-inl.hpp"
#endif
