#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>

#include "runhook/core/config.hpp"

// Each distinct container type adds to every user's compile time, so the library shares these.

namespace runhook::inline RUNHOOK_ABI::detail {

using StringSet = std::set<std::string, std::less<>>;

template <class Mapped>
using StringMap = std::map<std::string, Mapped, std::less<>>;

/// From a name that is stored elsewhere to its index in a vector.
using NameIndex = std::unordered_map<std::string_view, std::size_t>;

}  // namespace runhook::inline RUNHOOK_ABI::detail
