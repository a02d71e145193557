#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Receives the `track` calls for one element of a sequence in place of a `Variables`. Elements
/// with equal signatures have the same fields at the same offsets. It is cheap enough to run on
/// millions.
struct FieldProbe {
  const void* element = nullptr;
  std::uint64_t signature = 0;
  /// Whether some field is not a fixed number of numbers.
  bool is_rejected = false;
  bool has_callback = false;

  /// With a literal name, the compiler reduces this to adding a constant.
  [[gnu::always_inline]] void add_field(std::string_view name, const void* address,
                                        std::int64_t size = 0) {
    std::uint64_t prefix = 0;
    if (!name.empty())
      std::memcpy(&prefix, name.data(), name.size() < sizeof prefix ? name.size() : sizeof prefix);
    const std::uint64_t offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(element);
    const std::uint64_t key = (prefix + name.size()) * 0x9E3779B97F4A7C15 + offset +
                              (static_cast<std::uint64_t>(size) << 32);
    signature += (key ^ key >> 29) * (key | 1);
  }
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
