#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "runhook/state/sequence.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The standard maps and sets, ordered or not. Other hash tables may order their elements
/// differently in each process.
template <class T>
concept Associative = requires {
  typename T::key_type;
  typename T::node_type;
} && (requires { typename T::key_compare; } || requires { typename T::local_iterator; });

/// Stores the sequences "keys" and "values". A hash table also stores "buckets", since its order
/// of iteration, now and after later insertions, depends on them.
template <class T>
class AssociativeContainer final : public Container {
  using Key = typename T::key_type;
  static constexpr bool is_map = requires { typename T::mapped_type; };
  static constexpr bool is_hashed = requires { typename T::hasher; };
  static constexpr bool has_unique_keys = requires { typename T::insert_return_type; };
  static_assert(
      std::is_default_constructible_v<typename T::value_type>,
      "a restore creates the keys and values of a map or a set: give them a default constructor");
  /// The bucket count and the maximum load factor.
  using Buckets = std::array<double, 2>;

 public:
  explicit AssociativeContainer(T& value) : value_(&value) {}

  Shape get_size() const override { return {static_cast<std::int64_t>(value_->size())}; }

  bool has_keys() const override { return true; }

  void track_contents(Variables& contents) const override {
    // The keys are only read.
    track_list(contents, "keys", *value_,
               [](auto& item) { return const_cast<Key*>(&get_key(item)); });
    if constexpr (is_map)
      track_list(contents, "values", *value_, [](auto& item) { return &item.second; });
    if constexpr (is_hashed)
      track_owned(contents, "buckets",
                  Buckets{static_cast<double>(value_->bucket_count()), value_->max_load_factor()});
  }

  Commit stage_contents(const Shape& size, Variables& contents,
                        ContentLoader& loader) const override {
    if (size[0] == 0 && !loader.has_stored_contents())
      return [this] {
        T empty = make_empty({}, 0);
        value_->swap(empty);
      };
    struct KeyHolder {
      Key key{};
    };
    std::vector<KeyHolder> keys(static_cast<std::size_t>(size[0]));
    Buckets buckets{};
    const bool is_loaded = loader.load_now([&](Variables& variables) {
      track_list(variables, "keys", keys, [](KeyHolder& holder) { return &holder.key; });
      if constexpr (is_hashed) track_value(variables, "buckets", buckets);
    });
    if (!is_loaded) return {};

    const auto staged = std::make_shared<T>(make_empty(buckets, keys.size()));
    std::vector<const void*> addresses(keys.size());
    for_each_insertion(keys.size(), [&](std::size_t i) {
      if constexpr (is_map) {
        addresses[i] = &*staged->emplace_hint(staged->end(), std::move(keys[i].key),
                                              typename T::mapped_type());
      } else {
        addresses[i] = &*staged->emplace_hint(staged->end(), std::move(keys[i].key));
      }
    });
    if (!has_layout(*staged, addresses, buckets)) {
      loader.reject_file(
          "its elements would come back in another order. Its hash or comparison function must be "
          "the same in every process, and must not depend on tracked state");
      return {};
    }
    if constexpr (is_map) {
      track_list(contents, "values", *staged, [&](auto& item) {
        const auto existing = has_unique_keys ? value_->find(item.first) : value_->end();
        return existing != value_->end() ? &existing->second : &item.second;
      });
    }
    if (loader.keeps_other_elements() && !value_->empty())
      return [this, staged] { value_->merge(*staged); };
    return [this, staged, buckets] {
      commit_elements(*staged, buckets);
      set_load_factor(*value_, buckets[1]);
    };
  }

 private:
  static const Key& get_key(const typename T::value_type& item) {
    if constexpr (is_map) {
      return item.first;
    } else {
      return item;  // NOLINT(bugprone-return-const-ref-from-parameter): it is a set's element.
    }
  }

  static void track_list(Variables& variables, std::string_view name, auto& range,
                         auto get_pointer) {
    using Element = std::remove_pointer_t<decltype(get_pointer(*range.begin()))>;
    PointerList<Element> list;
    list.pointers.reserve(range.size());
    for (auto& item : range) list.pointers.push_back(get_pointer(item));
    track_container(variables, name,
                    new SequenceOf<PointerList<Element>, Element>(std::move(list)));
  }

  /// A hash table puts each new element before the others of its bucket.
  static void for_each_insertion(std::size_t count, auto insert) {
    for (std::size_t i = 0; i < count; ++i) insert(is_hashed ? count - 1 - i : i);
  }

  static void set_load_factor([[maybe_unused]] T& table, [[maybe_unused]] double factor) {
    if constexpr (is_hashed) {
      if (factor > 0 && factor != table.max_load_factor())
        table.max_load_factor(static_cast<float>(factor));
    }
  }

  T make_empty([[maybe_unused]] const Buckets& buckets, [[maybe_unused]] std::size_t count) const {
    if constexpr (is_hashed) {
      T table(0, value_->hash_function(), value_->key_eq(), value_->get_allocator());
      // A factor that was lowered after the last insertion has yet to take effect.
      set_load_factor(table, static_cast<double>(count) > buckets[0] * buckets[1]
                                 ? static_cast<double>(count)
                                 : buckets[1]);
      if (buckets[0] > static_cast<double>(table.bucket_count()) && buckets[0] < 0x1p48)
        table.rehash(static_cast<std::size_t>(buckets[0]));
      return table;
    } else {
      return T(value_->key_comp(), value_->get_allocator());
    }
  }

  static bool has_layout(const T& container, const std::vector<const void*>& addresses,
                         [[maybe_unused]] const Buckets& buckets) {
    if constexpr (is_hashed) {
      if (static_cast<double>(container.bucket_count()) != buckets[0]) return false;
    }
    std::size_t index = 0;
    for (const auto& item : container) {
      if (&item != addresses[index++]) return false;
    }
    return index == addresses.size();
  }

  /// A value whose key remains has been loaded in place, and keeps its address.
  void commit_elements(T& staged, const Buckets& buckets) const {
    if (!is_map || !has_unique_keys || value_->empty()) return value_->swap(staged);
    std::vector<typename T::const_iterator> positions;
    positions.reserve(staged.size());
    for (auto position = staged.cbegin(); position != staged.cend(); ++position)
      positions.push_back(position);
    T result = make_empty(buckets, positions.size());
    for_each_insertion(positions.size(), [&](std::size_t i) {
      typename T::node_type node = value_->extract(get_key(*positions[i]));
      result.insert(result.end(), node ? std::move(node) : staged.extract(positions[i]));
    });
    value_->swap(result);
  }

  T* value_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
