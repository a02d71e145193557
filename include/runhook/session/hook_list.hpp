#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "runhook/session/session_run_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

template <class Item, class Base>
concept ListItem =
    std::derived_from<Item, Base> || std::is_convertible_v<Item, std::unique_ptr<Base>> ||
    requires(std::remove_cvref_t<Item> item) {
      { item.get() } -> std::convertible_to<Base&>;
    };

template <class Item, class Base>
concept PlainLvalue =
    std::is_lvalue_reference_v<Item> && std::derived_from<std::remove_cvref_t<Item>, Base>;

}  // namespace detail

/// A list that owns what is moved into it and borrows what is passed as `std::ref`. It accepts no
/// plain lvalue, since the caller would then read an object that the session never uses.
template <class Base>
class OwningList {
 public:
  OwningList() = default;
  ///@{
  /// Transfers the items, which keep their addresses.
  OwningList(OwningList&&) noexcept = default;
  OwningList& operator=(OwningList&&) noexcept = default;
  ///@}
  ~OwningList() = default;

  /// Calls `add` on each argument, in order.
  template <detail::ListItem<Base> First, detail::ListItem<Base>... Rest>
  OwningList(First&& first, Rest&&... rest) {
    add(std::forward<First>(first));
    (add(std::forward<Rest>(rest)), ...);
  }

  template <class... Items>
    requires(detail::PlainLvalue<Items, Base> || ...)
  OwningList(Items&&...) = delete;  // Pass std::ref(hook) to lend it, or std::move(hook).

  /// Moves `item` into the list. The returned reference stays valid when the list is moved, until
  /// its last owner is destroyed.
  template <std::derived_from<Base> T>
  T& add(T&& item) {
    return adopt_item(new T(std::forward<T>(item)));
  }

  /// Borrows `item`, which must outlive the session.
  template <std::derived_from<Base> T>
  T& add(std::reference_wrapper<T> item) {
    items_.push_back(&item.get());
    return item;
  }

  /// Takes ownership of `item`. Throws `ConfigError` if it is null.
  template <std::derived_from<Base> T>
  T& add(std::unique_ptr<T> item) {
    if (!item) throw ConfigError("a null pointer is not a hook or a listener");
    return adopt_item(item.release());
  }

  template <std::derived_from<Base> T>
  void add(T&) = delete;  // Pass std::ref(hook) to lend it, or std::move(hook).

  /// Moves the items of `other` to the end. The borrowed ones stay borrowed.
  void append(OwningList other) {
    for (auto& item : other.owned_items_) owned_items_.push_back(std::move(item));
    for (Base* item : other.items_) items_.push_back(item);
  }

  /// The first item that is a `T`, or null.
  template <class T>
  T* find() const {
    for (Base* item : items_) {
      if (auto* found = dynamic_cast<T*>(item)) return found;
    }
    return nullptr;
  }

  ///@{
  /// These count owned and borrowed items alike.
  bool empty() const { return items_.empty(); }
  std::size_t size() const { return items_.size(); }
  ///@}
  ///@{
  /// The range of the items, as `Base*`, in the order in which they were added.
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  ///@}

 private:
  // Deleting through `Base*` would make GCC compile every derived class, used or not.
  using OwnedItem = std::unique_ptr<void, void (*)(void*)>;

  template <class T>
  T& adopt_item(T* item) {
    add_owned_item(OwnedItem(item, [](void* object) { delete static_cast<T*>(object); }), item);
    return *item;
  }

  [[gnu::noinline]] void add_owned_item(OwnedItem owner, Base* item) {
    owned_items_.push_back(std::move(owner));
    items_.push_back(item);
  }

  std::vector<Base*> items_;
  std::vector<OwnedItem> owned_items_;
};

/// The hooks of a session. It owns `MyHook()`, and borrows `std::ref(hook)`.
using HookList = OwningList<SessionRunHook>;

}  // namespace runhook::inline RUNHOOK_ABI
