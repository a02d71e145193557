#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "runhook/state/container.hpp"
#include "runhook/state/field_probe.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

template <class T>
concept ResizableSequence = requires(T& sequence) {
  sequence.size();
  sequence.pop_back();
  { *sequence.begin() } -> std::same_as<typename T::value_type&>;
};

/// A built-in array, `std::array` or `std::span`.
template <class T>
concept FixedSequence = (std::is_bounded_array_v<T> || requires { sizeof(std::tuple_size<T>); } || requires { T::extent; }) &&
    requires(T& sequence) { std::data(sequence); };

template <class T>
concept SpanSequence = FixedSequence<T> && requires { T::extent; };

/// A container of elements of one type, named by their index. If they hold only numbers, it can be
/// stored as one column for each field instead.
class Sequence : public Container {
 public:
  /// Receives `count` adjacent elements.
  using RunVisitor = FunctionRef<void(char* first, std::size_t count)>;

  Sequence* get_sequence() final { return this; }
  Shape get_size() const final { return {static_cast<std::int64_t>(get_count())}; }
  void track_contents(Variables& contents) const final {
    track_first_elements(contents, get_count());
  }

  virtual std::size_t get_count() const = 0;
  virtual std::size_t get_element_size() const = 0;
  virtual bool is_contiguous() const = 0;
  virtual void* get_element(std::size_t index) const = 0;
  virtual void for_each_run(RunVisitor visit) const = 0;
  /// `can_resize` must allow it.
  virtual void resize_sequence(std::size_t count) const = 0;

  virtual void track_element(Variables& variables, std::string_view name, void* element) const = 0;
  /// Passes the first element or, without one, a new one if that is allowed. A constructor may
  /// change tracked state, such as a random engine, so only a restore allows it, before it loads
  /// anything.
  virtual void with_prototype(bool may_construct, FunctionRef<void(void*)> use) const = 0;
  /// Whether every element gives the signature that `probe` has. `variables` forwards to `probe`.
  virtual bool matches_signature(Variables& variables, FieldProbe& probe) const = 0;

 protected:
  void track_first_elements(Variables& contents, std::size_t count) const {
    std::size_t index = 0;
    for_each_run([&](char* element, std::size_t run_count) {
      for (; run_count > 0 && index < count; --run_count, element += get_element_size())
        track_element(contents, std::to_string(index++), element);
    });
  }
};

/// Elements that lie elsewhere, such as the keys of a map.
template <class T>
struct PointerList {
  std::vector<T*> pointers;
};

/// Borrows a sequence, or holds a span or a `PointerList`.
template <class T, class Element>
class SequenceOf final : public Sequence {
  static constexpr bool is_indirect = std::is_same_v<T, PointerList<Element>>;
  using Storage = std::conditional_t<is_indirect || SpanSequence<T>, T, T&>;
  static constexpr bool can_grow = ResizableSequence<T> && Creatable<Element>;

 public:
  explicit SequenceOf(Storage sequence) : sequence_(std::forward<decltype(sequence)>(sequence)) {}

  bool has_fixed_size() const override { return FixedSequence<T>; }
  /// A `PointerList` always has the size that its owner has staged.
  bool can_resize(const Shape& current, const Shape& size) const override {
    return is_indirect || can_grow || (ResizableSequence<T> && size[0] <= current[0]);
  }

  Commit stage_contents(const Shape& size, Variables& contents,
                        ContentLoader& /*loader*/) const override {
    const auto count = static_cast<std::size_t>(size[0]);
    track_first_elements(contents, count);
    if constexpr (can_grow) {
      if (count > get_count()) {
        const std::size_t added_count = count - get_count();
        const std::shared_ptr<Element[]> added(new Element[added_count]());
        for (std::size_t i = 0; i < added_count; ++i)
          track_value(contents, std::to_string(get_count() + i), added.get()[i]);
        return [&sequence = sequence_, added, added_count, count] {
          // It has grown already if it is also tracked under another name.
          while (sequence.size() + added_count > count) sequence.pop_back();
          for (std::size_t i = 0; i < added_count; ++i)
            sequence.push_back(std::move(added.get()[i]));
        };
      }
    }
    return [this, count] { resize_sequence(count); };
  }

  std::size_t get_count() const override { return std::size(get_range()); }
  std::size_t get_element_size() const override { return sizeof(Element); }
  bool is_contiguous() const override {
    return requires { std::data(sequence_); };
  }
  void* get_element(std::size_t index) const override {
    return get_address(*std::next(std::begin(get_range()), static_cast<std::ptrdiff_t>(index)));
  }

  void for_each_run(RunVisitor visit) const override {
    if (get_count() == 0) return;
    auto* first = static_cast<char*>(get_element(0));
    if (is_contiguous()) return visit(first, get_count());
    std::size_t count = 0;
    for (auto& element : get_range()) {
      if (auto* address = reinterpret_cast<char*>(get_address(element));
          address != first + count * sizeof(Element))
        visit(std::exchange(first, address), std::exchange(count, 0));
      ++count;
    }
    visit(first, count);
  }

  void resize_sequence([[maybe_unused]] std::size_t count) const override {
    if constexpr (can_grow) {
      sequence_.resize(count);
    } else if constexpr (ResizableSequence<T>) {
      while (sequence_.size() > count) sequence_.pop_back();
    }
  }

  void track_element(Variables& variables, std::string_view name, void* element) const override {
    track_value(variables, name, *static_cast<Element*>(element));
  }

  void with_prototype(bool may_construct, FunctionRef<void(void*)> use) const override {
    if (get_count() > 0) return use(get_element(0));
    if constexpr (Creatable<Element>) {
      if (may_construct) use(std::unique_ptr<Element>(new Element()).get());
    }
  }

  bool matches_signature(Variables& variables, FieldProbe& probe) const override {
    const std::uint64_t expected = probe.signature;
    for (auto& element : get_range()) {
      probe.element = get_address(element);
      probe.signature = 0;
      track_value(variables, {}, *get_address(element));
      if (probe.signature != expected) return false;
    }
    return !probe.is_rejected;
  }

 private:
  auto& get_range() const {
    if constexpr (is_indirect) {
      return sequence_.pointers;
    } else {
      return sequence_;
    }
  }

  static Element* get_address(auto& item) {
    if constexpr (is_indirect) {
      return item;
    } else {
      return std::addressof(item);
    }
  }

  Storage sequence_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
