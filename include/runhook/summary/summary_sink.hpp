#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "runhook/tensor/tensor_adapter.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The value of a hyperparameter: a number, a flag or text.
struct HParam {
  /// Stores a bool as a flag, and any other number as a double.
  template <class T>
    requires std::is_arithmetic_v<T>
  HParam(T number)
      : value(static_cast<std::conditional_t<std::is_same_v<T, bool>, bool, double>>(number)) {}
  ///@{
  /// Stores a copy of `text`, which must be UTF-8.
  HParam(std::string text) : value(std::move(text)) {}
  HParam(const char* text) : value(std::string(text)) {}
  ///@}

  std::variant<double, bool, std::string> value;  ///< The number, the flag or the text.
};

/// Hyperparameters by name: `{{"rate", 1e-3}, {"optimizer", "Adam"}}`.
using HParams = std::map<std::string, HParam>;

/// A destination for summaries. Tags are UTF-8, are not empty, and need no declaration.
///
/// A sink for event files throws `ConfigError` for an invalid tag or image, or a point of more than
/// 1 GiB, and `IoError` for a failed write.
class SummarySink {
 public:
  virtual ~SummarySink() = default;

  /// Adds a point to a curve. Event files store it in single precision.
  virtual void scalar(std::string_view tag, double value, std::int64_t step) = 0;
  /// TensorBoard renders it as Markdown.
  virtual void text(std::string_view tag, std::string_view text, std::int64_t step) = 0;
  /// TensorBoard shows only the first set that is written to a directory.
  virtual void hparams(const HParams& hparams) = 0;
  /// Passes the buffered points on to their destination.
  virtual void flush() {}

  /// Omits values that are not finite. In event files, buckets are at most an eighth of an octave
  /// wide.
  template <TensorLike T>
  void histogram(std::string_view tag, const T& tensor, std::int64_t step) {
    detail::with_view(tensor, [&](const TensorView& view) { write_histogram(tag, view, step); });
  }

  /// `pixels` is height x width, or height x width x 1 to 4 channels. Integers range from 0 to 255
  /// and other types from 0 to 1; values outside are clamped. Event files hold it as an
  /// uncompressed PNG of up to 2^28 samples.
  template <TensorLike T>
    requires(!std::is_convertible_v<const T&, std::string_view>)
  void image(std::string_view tag, const T& pixels, std::int64_t step) {
    detail::with_view(pixels, [&](const TensorView& view) { write_image(tag, view, step); });
  }

  /// `encoded` is the contents of a PNG, JPEG or GIF file.
  void image(std::string_view tag, std::string_view encoded, std::int64_t step) {
    write_encoded_image(tag, encoded, step);
  }

 private:
  /// Implements `histogram`. The view is valid only during the call.
  virtual void write_histogram(std::string_view tag, const TensorView& values,
                               std::int64_t step) = 0;
  /// Implements `image` for a tensor. The view is valid only during the call.
  virtual void write_image(std::string_view tag, const TensorView& pixels, std::int64_t step) = 0;
  /// Implements `image` for a file's contents.
  virtual void write_encoded_image(std::string_view tag, std::string_view encoded,
                                   std::int64_t step) = 0;
};

/// Returns the sink of the run, given an empty string, or of a subdirectory, given its name. The
/// sink must outlive the session.
using SummarySinkFn = std::function<SummarySink&(std::string_view subdirectory)>;

}  // namespace runhook::inline RUNHOOK_ABI
