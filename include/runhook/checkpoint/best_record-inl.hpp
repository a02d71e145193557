#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/checkpoint/best_record.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE std::vector<BestRecord> list_best_records(const CheckpointStore& store,
                                                         std::int64_t newest_step) {
  using namespace detail;
  StringSet sorted_labels;
  for (std::string& label : store.list_labels(newest_step)) sorted_labels.insert(std::move(label));
  std::vector<BestRecord> records;
  for (std::string_view label : sorted_labels) {
    if (take_field(label, '.') != "best") continue;
    take_field(label, '.');
    const std::optional<std::int64_t> step = parse_integer(take_field(label, '.'));
    const std::optional<double> score = parse_bits(take_field(label, '.'));
    const std::optional<std::uint64_t> criterion = parse_hexadecimal(label);
    if (step && score && criterion)
      records.push_back({*step, *score, static_cast<std::uint32_t>(*criterion)});
  }
  return records;
}

RUNHOOK_INLINE void add_best_record(CheckpointStore& store, std::int64_t newest_step,
                                    const BestRecord& record) {
  store.add_label(newest_step,
                  detail::format_message("best.{:04}.{}.{}.{:08x}",
                                         list_best_records(store, newest_step).size(), record.step,
                                         detail::format_bits(record.score), record.criterion));
}

RUNHOOK_INLINE std::optional<std::int64_t> read_best_step(const CheckpointStore& store,
                                                          std::int64_t newest_step) {
  const CheckpointReader reader = store.open_step(newest_step);
  const std::vector<BestRecord> records = list_best_records(store, newest_step);
  if (records.empty()) return get_best_step(reader.metadata());
  return records.back().step < 0 ? std::nullopt : std::optional(records.back().step);
}

}  // namespace runhook::inline RUNHOOK_ABI
