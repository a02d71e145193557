#pragma once

#include <cstddef>
#include <cstdint>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>

#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/state/text_variable.hpp"
#include "runhook/tensor/tensor_adapter.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

#if defined(_LIBCPP_VERSION)
inline constexpr std::string_view standard_library_name = "libc++";
#elif defined(__GLIBCXX__)
inline constexpr std::string_view standard_library_name = "libstdc++";
#else
inline constexpr std::string_view standard_library_name = "unknown";
#endif

/// Returns whether `read` succeeded and consumed all of `text`.
inline bool parse_in_classic_locale(std::string_view text, FunctionRef<void(std::istream&)> read) {
  std::istringstream stream{std::string(text)};
  stream.imbue(std::locale::classic());
  read(stream);
  char extra = 0;
  return stream && !(stream >> extra);
}

RUNHOOK_INLINE TensorSpec TextVariable::spec() const {
  return {DType::u8, {static_cast<std::int64_t>(get_text().size())}};
}

RUNHOOK_INLINE void TextVariable::read(FunctionRef<void(const TensorView&)> use) const {
  const std::string text = get_text();
  use(make_view(text));
}

RUNHOOK_INLINE void TextVariable::write(const Shape& shape,
                                        FunctionRef<void(const MutableTensorView&)> fill) {
  std::string text(static_cast<std::size_t>(shape[0]), '\0');
  fill(make_view(text));
  set_text(std::move(text));
}

RUNHOOK_INLINE std::string RandomStateVariable::objection_to(std::string_view text) const {
  return text == get_text() ? "" : find_read_error(text);
}

RUNHOOK_INLINE std::string RandomStateVariable::find_save_error() const {
  return has_weights() ? find_read_error(get_text()) : "";
}

RUNHOOK_INLINE std::string RandomStateVariable::find_read_error(std::string_view text) const {
  const std::string_view library = take_field(text, ' ');
  if (library != standard_library_name) {
    return format_message("its random state was written with {}, and this program uses {}",
                          quote_json(library.substr(0, 20)), standard_library_name);
  }
  std::ostringstream output;
  output.imbue(std::locale::classic());
  if (!parse_in_classic_locale(text, [&](std::istream& stream) { read_state(stream, &output); }))
    return "it is not the state of this type of engine or distribution";
  if (is_text_complete() && output.view() == text) return {};
  return "its parameters differ from those that the program starts with, and its operator>> would "
         "not read them "
         "back exactly. Track the parameters instead, and construct it from them in after_restore";
}

RUNHOOK_INLINE std::string RandomStateVariable::get_text() const {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  write_state(stream << standard_library_name << ' ');
  return stream.str();
}

RUNHOOK_INLINE void RandomStateVariable::set_text(std::string text) {
  if (text == get_text()) return;
  std::string_view state = text;
  take_field(state, ' ');
  parse_in_classic_locale(state, [&](std::istream& stream) { read_state(stream, nullptr); });
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
