#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <utility>

#include "runhook/core/text.hpp"
#include "runhook/os/type_name.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE std::string get_type_name(const std::type_info& type) {
  char* const demangled = abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr);
  std::string name = demangled != nullptr ? demangled : type.name();
  std::free(demangled);
  return replace_all(replace_all(std::move(name), "runhook::header_only::", ""),
                     "runhook::compiled::", "");
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
