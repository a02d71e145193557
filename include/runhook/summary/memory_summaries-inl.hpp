#pragma once

#include "runhook/summary/memory_summaries.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE std::vector<std::int64_t> MemorySummaries::steps(std::string_view tag) const {
  std::vector<std::int64_t> result;
  for (const Point& point : points) {
    if (point.tag == tag) result.push_back(point.step);
  }
  return result;
}

RUNHOOK_INLINE void MemorySummaries::scalar(std::string_view tag, double value, std::int64_t step) {
  add_point(Kind::scalar, tag, step).values.push_back(value);
}

RUNHOOK_INLINE void MemorySummaries::text(std::string_view tag, std::string_view text,
                                          std::int64_t step) {
  add_point(Kind::text, tag, step).bytes = text;
}

RUNHOOK_INLINE void MemorySummaries::hparams(const HParams& hparams) { last_hparams = hparams; }

RUNHOOK_INLINE void MemorySummaries::write_histogram(std::string_view tag, const TensorView& values,
                                                     std::int64_t step) {
  add_tensor(Kind::histogram, tag, values, step);
}

RUNHOOK_INLINE void MemorySummaries::write_image(std::string_view tag, const TensorView& pixels,
                                                 std::int64_t step) {
  add_tensor(Kind::image, tag, pixels, step);
}

RUNHOOK_INLINE void MemorySummaries::write_encoded_image(std::string_view tag,
                                                         std::string_view encoded,
                                                         std::int64_t step) {
  add_point(Kind::image, tag, step).bytes = encoded;
}

RUNHOOK_INLINE MemorySummaries::Point& MemorySummaries::add_point(Kind kind, std::string_view tag,
                                                                  std::int64_t step) {
  return points.emplace_back(Point{kind, std::string(tag), step});
}

RUNHOOK_INLINE void MemorySummaries::add_tensor(Kind kind, std::string_view tag,
                                                const TensorView& view, std::int64_t step) {
  Point& point = add_point(kind, tag, step);
  for (std::int64_t i = 0; i < view.size(); ++i) point.values.push_back(view.at(view.index_of(i)));
}

}  // namespace runhook::inline RUNHOOK_ABI
