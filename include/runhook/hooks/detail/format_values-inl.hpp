#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runhook/core/text.hpp"
#include "runhook/hooks/detail/format_values.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A number, or a tensor's first elements in row-major order.
inline std::string format_tensor(const TensorView& tensor, int precision) {
  constexpr std::int64_t max_element_count = 8;
  if (tensor.rank() == 0) return format_number(tensor.at({}), precision);
  std::vector<std::string> elements;
  for (std::int64_t i = 0; i < tensor.size() && i < max_element_count; ++i)
    elements.push_back(format_number(tensor.at(tensor.index_of(i)), precision));
  if (tensor.size() > max_element_count)
    elements.push_back(format_message("... {} in all", tensor.size()));
  return format_message("[{}]", join_strings(elements, " "));
}

RUNHOOK_INLINE std::string format_latest_values(const SessionRunValues& values, const Names& names,
                                                std::optional<std::int64_t> after_step,
                                                int precision) {
  std::vector<std::string> parts;
  for (const std::string& name : names) {
    const Value* latest = values.latest(name);
    const bool is_current = values.contains(name);
    if (!is_current && after_step && (latest == nullptr || latest->step() <= *after_step)) continue;
    std::string text = "n/a";
    if (latest != nullptr && latest->is_accumulated()) {
      text = format_number(values.get_mean(*latest), precision);
    } else if (is_current || latest != nullptr) {
      text = format_tensor(is_current ? values.tensor(name) : latest->tensor(), precision);
    }
    parts.push_back(format_message("{} = {}", name, text));
    if (!is_current && latest != nullptr)
      parts.back() += format_message(" (step {})", latest->step());
  }
  return join_strings(parts, ", ");
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
