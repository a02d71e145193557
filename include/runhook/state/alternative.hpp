#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>

#include "runhook/state/container.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

template <class T>
concept OptionalValue = requires(T& value) {
  typename T::value_type;
  value.has_value();
  value.reset();
};

/// To one object, not to an array, whose length it does not know.
template <class T>
concept UniquePointer = requires(T& pointer) {
  typename T::deleter_type;
  pointer.release();
  *pointer;
};

template <class T>
concept VariantValue = requires { sizeof(std::variant_size<T>); };

/// A `std::optional` or a `std::unique_ptr`. Its size is 0 or 1, and its content is "value".
template <class T>
class OptionalContainer final : public Container {
  using Element = std::remove_reference_t<decltype(*std::declval<T&>())>;
  // A pointer to a base class may have held any derived class.
  static constexpr bool can_create =
      OptionalValue<T> ? Creatable<Element>
                       : std::is_same_v<T, std::unique_ptr<Element>> &&
                             std::is_default_constructible_v<Element> &&
                             (!std::is_polymorphic_v<Element> || std::is_final_v<Element>);

 public:
  explicit OptionalContainer(T& value) : value_(&value) {}

  Shape get_size() const override { return {*value_ ? 1 : 0}; }
  bool can_resize(const Shape& current, const Shape& size) const override {
    return size[0] <= (can_create ? 1 : current[0]);
  }

  void track_contents(Variables& contents) const override {
    if (*value_) track_value(contents, "value", **value_);
  }

  Commit stage_contents(const Shape& size, Variables& contents,
                        ContentLoader& /*loader*/) const override {
    if (size[0] == 0) return [this] { value_->reset(); };
    if constexpr (can_create) {
      if (!*value_) {
        const auto staged = std::make_shared<std::unique_ptr<Element>>(new Element());
        track_value(contents, "value", **staged);
        return [this, staged] {
          if constexpr (OptionalValue<T>) {
            value_->emplace(std::move(**staged));
          } else {
            *value_ = std::move(*staged);
          }
        };
      }
    }
    track_contents(contents);
    return {};
  }

 private:
  T* value_;
};

/// A `std::variant`. Its size is the index of its alternative, which is also the name of its
/// content.
template <class T>
class VariantContainer final : public Container {
 public:
  explicit VariantContainer(T& value) : value_(&value) {}

  Shape get_size() const override { return {static_cast<std::int64_t>(value_->index())}; }

  bool is_empty_at(const Shape& size) const override {
    bool is_empty = false;
    visit_alternative(size, [&]<std::size_t, class Alternative> {
      is_empty = std::is_same_v<Alternative, std::monostate>;
    });
    return is_empty;
  }

  bool can_resize(const Shape& /*current*/, const Shape& size) const override {
    bool is_creatable = false;
    visit_alternative(
        size, [&]<std::size_t, class Alternative> { is_creatable = Creatable<Alternative>; });
    return is_creatable;
  }

  void track_contents(Variables& contents) const override {
    visit_alternative(get_size(), [&]<std::size_t Index, class> {
      track_alternative(contents, Index, std::get<Index>(*value_));
    });
  }

  Commit stage_contents(const Shape& size, Variables& contents,
                        ContentLoader& /*loader*/) const override {
    Commit commit;
    if (size == get_size()) {
      track_contents(contents);
      return commit;
    }
    visit_alternative(size, [&]<std::size_t Index, class Alternative> {
      if constexpr (Creatable<Alternative>) {
        const auto staged = std::make_shared<Alternative>();
        track_alternative(contents, Index, *staged);
        commit = [this, staged] { value_->template emplace<Index>(std::move(*staged)); };
      }
    });
    return commit;
  }

 private:
  template <std::size_t Index = 0>
  static void visit_alternative(const Shape& size, const auto& visit) {
    if constexpr (Index < std::variant_size_v<T>) {
      if (size[0] != static_cast<std::int64_t>(Index))
        return visit_alternative<Index + 1>(size, visit);
      visit.template operator()<Index, std::variant_alternative_t<Index, T>>();
    }
  }

  template <class Alternative>
  static void track_alternative(Variables& contents, std::size_t index, Alternative& alternative) {
    if constexpr (!std::is_empty_v<Alternative>)
      track_value(contents, std::to_string(index), alternative);
  }

  T* value_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
