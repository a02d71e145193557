#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/summary/summary_sink.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Keeps summaries in memory, for tests of hooks.
class MemorySummaries final : public SummarySink {
 public:
  /// The method that wrote a point.
  enum class Kind {
    scalar,     ///< Sets one of `Point::values`.
    text,       ///< Sets `Point::bytes`.
    histogram,  ///< Sets `Point::values`, including those that are not finite.
    image,      ///< Sets `Point::values`, or `Point::bytes` if it is encoded.
  };

  /// The arguments of one call.
  struct Point {
    Kind kind = Kind::scalar;  ///< Selects `values` or `bytes`.
    ///@{
    /// As passed.
    std::string tag{};
    std::int64_t step = 0;
    ///@}
    std::vector<double> values{};  ///< The scalar, or the tensor's elements in row-major order.
    std::string bytes{};           ///< The text, or the encoded image.
  };

  std::vector<Point> points;  ///< In the order in which they were written.
  HParams last_hparams;       ///< The argument of the last `hparams` call.

  /// The steps of one tag, in the order in which they were written.
  std::vector<std::int64_t> steps(std::string_view tag) const;

  RUNHOOK_INLINE void scalar(std::string_view tag, double value, std::int64_t step) override;
  RUNHOOK_INLINE void text(std::string_view tag, std::string_view text, std::int64_t step) override;
  RUNHOOK_INLINE void hparams(const HParams& hparams) override;

 private:
  RUNHOOK_INLINE void write_histogram(std::string_view tag, const TensorView& values,
                                      std::int64_t step) override;
  RUNHOOK_INLINE void write_image(std::string_view tag, const TensorView& pixels,
                                  std::int64_t step) override;
  RUNHOOK_INLINE void write_encoded_image(std::string_view tag, std::string_view encoded,
                                          std::int64_t step) override;

  Point& add_point(Kind kind, std::string_view tag, std::int64_t step);
  void add_tensor(Kind kind, std::string_view tag, const TensorView& view, std::int64_t step);
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/summary/memory_summaries-inl.hpp"
#endif
