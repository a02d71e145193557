#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "runhook/core/function_ref.hpp"
#include "runhook/state/alternative.hpp"
#include "runhook/state/associative.hpp"
#include "runhook/state/bindings.hpp"
#include "runhook/state/sequence.hpp"
#include "runhook/state/sparse.hpp"
#include "runhook/state/tracked_item.hpp"

namespace runhook::inline RUNHOOK_ABI {

class Variables;

namespace detail {

template <class T>
concept HasTrackState = requires(Variables& variables, T& value) { track_state(variables, value); };

/// adapters/reflection.hpp specializes this.
template <class T>
struct MemberTracker;

/// A `std::pair` or a `std::tuple`.
template <class T>
concept TupleValue = !FixedSequence<T> && requires(T& value) {
  sizeof(std::tuple_size<T>);
  value.swap(value);
};

/// A `std::queue`, `std::stack` or `std::priority_queue`.
template <class T>
concept ContainerAdaptor = requires(T& value) {
  typename T::container_type;
  value.pop();
};

class ItemTree;
class SessionVariables;

/// Records the sizes that `item` has as it is tracked. `ItemTree` implements it.
RUNHOOK_INLINE void record_initial_size(TrackedItem& item);

}  // namespace detail

/// Names for the state that checkpoints hold. It refers to that state, and so do its copies, so the
/// tracked objects must outlive every session that uses them.
///
/// A name is any UTF-8 text but the empty one, `__metadata__`, and those under `__runhook__/`. Each
/// `track` throws `ConfigError` for an invalid or duplicate name, or while a session uses it.
class Variables {
 public:
  Variables();
  /// Copies the names. Both refer to the same objects, and later `track` calls affect only one.
  Variables(const Variables& other);
  /// Replaces the names. Throws `ConfigError` while a session uses this object.
  Variables& operator=(const Variables& other);
  ~Variables();

  /// Tracks an object by reference, or a view (an Eigen map or block, a span, a
  /// `MutableTensorView`) by value. A view's memory must not move, and a null one is a
  /// `ConfigError`. It takes:
  ///
  /// - numbers, complex numbers, durations, `std::string`, random engines and distributions;
  /// - Eigen's matrices, arrays, `Tensor`s and sparse types, and types with a `TensorAdapter`;
  /// - standard containers and their adaptors, `optional`, `variant`, `unique_ptr`, `pair` and
  ///   `tuple` of anything that it takes, nested up to 64 deep;
  /// - a type for which argument-dependent lookup finds `void track_state(Variables&, YourType&)`.
  ///
  /// Any other type, a const object or a temporary is a compile error.
  template <class T>
    requires(!std::is_convertible_v<T, std::shared_ptr<Variable>> &&
             !std::is_same_v<std::remove_cvref_t<T>, Variables>)
  void track(std::string_view name, T&& value, const TrackOptions& options = {}) {
    using Plain = std::remove_cvref_t<T>;
    using namespace detail;
    if constexpr (!is_writable_target<T> && !SpanSequence<Plain>) {
      static_assert(false,
                    "track a variable that is not const and outlives the session, not a temporary");
    } else if constexpr (requires { &MemberTracker<Plain>::track_members; }) {
      track_members(name, std::addressof(value), options, [&](Variables& members) {
        MemberTracker<Plain>::track_members(members, value);
      });
    } else if constexpr (HasTrackState<Plain>) {
      track_members(name, std::addressof(value), options,
                    [&](Variables& members) { track_state(members, value); });
    } else if constexpr (Bindable<Plain>) {
      if (probe_ != nullptr) return probe_variable(name, value);
      adopt_variable(name, new auto(bind_variable(value)), options, ViewType<Plain>);
    } else if constexpr (ResizableSequence<Plain> || FixedSequence<Plain>) {
      if (probe_ != nullptr) return probe_sequence(name, value);
      adopt_container(
          name, new SequenceOf<Plain, std::remove_reference_t<decltype(*std::begin(value))>>(value),
          options);
    } else if constexpr (TupleValue<Plain>) {
      track_members(name, std::addressof(value), options,
                    [&](Variables& members) { members.track_tuple(value); });
    } else if constexpr (ContainerAdaptor<Plain>) {
      struct Accessor : Plain {
        using Plain::c;
      };
      track(name, value.*&Accessor::c, options);
    } else if constexpr (Associative<Plain>) {
      adopt_container(name, new AssociativeContainer<Plain>(value), options);
    } else if constexpr (OptionalValue<Plain> || UniquePointer<Plain>) {
      adopt_container(name, new OptionalContainer<Plain>(value), options);
    } else if constexpr (VariantValue<Plain>) {
      adopt_container(name, new VariantContainer<Plain>(value), options);
    } else if constexpr (EigenSparse<Plain>) {
      adopt_container(name, new SparseContainer<Plain>(value), options);
    } else if constexpr (std::is_pointer_v<Plain> || requires {
                           typename Plain::element_type;
                           value.get();
                         }) {
      static_assert(false,
                    "a pointer cannot be tracked: track the object that it points to, a std::span, "
                    "or use track_buffer");
    } else {
      static_assert(false,
                    "this type cannot be tracked: define track_state(runhook::Variables&, T&) for "
                    "it, give it a "
                    "TensorAdapter with get_view, or use its header in runhook/adapters/");
    }
  }

  /// Shares ownership of `variable`. Throws `ConfigError` if it is null.
  void track(std::string_view name, std::shared_ptr<Variable> variable,
             const TrackOptions& options = {});

  /// Tracks what `nested` has now, as "prefix/name". An empty prefix keeps the names.
  void track(std::string_view prefix, const Variables& nested, const TrackOptions& options = {});

  /// For raw memory that is allocated later, or that moves. `get_span()` returns a `std::span` of
  /// numbers, which counts as empty while its pointer is null. A restore calls `resize(count)` if
  /// the file has another count, which may be 0.
  template <class GetSpan, class Resize>
  void track_buffer(std::string_view name, GetSpan get_span, Resize resize,
                    const TrackOptions& options = {}) {
    adopt_variable(name, new detail::BufferVariable(std::move(get_span), std::move(resize)),
                   options, false);
  }

  /// Owns every name under "prefix/", for state with its own layout. `save` is called more than
  /// once for a checkpoint, and must write the same tensors each time. `load` is called at each
  /// restore, after the plain variables are loaded. Throws `ConfigError` if either function is
  /// empty.
  void track_group(std::string_view prefix, std::function<void(GroupWriter&)> save,
                   std::function<void(GroupReader&)> load, const TrackOptions& options = {});

  /// Calls `callback` once everything is loaded, at each restore or warm start, to rebuild what is
  /// derived. Those of containers' elements come first, and the others in the order of these calls.
  void after_restore(std::function<void()> callback);

  /// Whether nothing is tracked.
  bool empty() const { return entries_->empty(); }

 private:
  friend class detail::ItemTree;
  friend class detail::SessionVariables;
  friend void detail::track_container(Variables& variables, std::string_view name,
                                      detail::Container* container);

  /// The keys are the names, which the items' own may not be.
  using Entries = std::map<std::string, detail::TrackedItem, std::less<>>;

  /// What sessions have done with the tracked objects.
  struct Usage {
    int session_count = 0;
    bool is_partially_restored = false;
  };

  [[gnu::always_inline]] void track_members(std::string_view name, const void* object,
                                            const TrackOptions& options, const auto& track_all) {
    if (probe_ == nullptr) return add_members(name, options, track_all);
    probe_->add_field(name, object);
    track_all(*this);
  }

  template <std::size_t Index = 0, class Tuple>
  void track_tuple(Tuple& tuple) {
    if constexpr (Index < std::tuple_size_v<Tuple>) {
      using std::get;
      track(std::to_string(Index), get<Index>(tuple));
      track_tuple<Index + 1>(tuple);
    }
  }

  template <class T>
  [[gnu::always_inline]] void probe_variable(std::string_view name, T& value) {
    if constexpr (detail::ViewType<T>) {
      const TensorView view = detail::AdapterOf<T>::get_view(value);
      probe_->add_field(name, view.data(), view.size());
    } else if constexpr (detail::Addressable<T> && !detail::ResizableType<T> &&
                         !detail::RandomState<T>) {
      probe_->add_field(name, std::addressof(value));
    } else {
      probe_->is_rejected = true;
    }
  }

  template <class T>
  void probe_sequence(std::string_view name, T& sequence) {
    if constexpr (detail::FixedSequence<T>) {
      for (auto& element : sequence) track(name, element);
    } else {
      probe_->is_rejected = true;
    }
  }

  // These two take ownership. A raw pointer spares each caller a `shared_ptr` instantiation.
  void adopt_variable(std::string_view name, Variable* variable, const TrackOptions& options,
                      bool is_view);
  void adopt_container(std::string_view name, detail::Container* container,
                       const TrackOptions& options);

  void add_members(std::string_view name, const TrackOptions& options,
                   FunctionRef<void(Variables&)> track_all);
  void add_entry(std::string_view name, detail::TrackedItem entry);
  void add_source(const Variables& source);
  void throw_if_in_use(std::string_view name) const;
  /// The name of the entry that has this name, owns it, or would be owned by it.
  const std::string* find_conflict(const std::string& name, const detail::TrackedItem& entry) const;
  /// The group or container whose prefix `name` has.
  const Entries::value_type* find_owner(std::string_view name) const;

  std::shared_ptr<Entries> entries_;  // Copy-on-write.
  std::vector<std::function<void()>> restore_callbacks_;
  // A session gets a copy, and marks the originals as in use through `source_usages_`.
  std::shared_ptr<Usage> usage_;
  std::vector<std::shared_ptr<Usage>> source_usages_;
  bool holds_contents_ = false;  // Of a container, for the duration of one save or restore.
  detail::FieldProbe* probe_ = nullptr;
};

template <class T>
[[gnu::always_inline]] inline void detail::track_value(Variables& variables, std::string_view name,
                                                       T& value) {
  variables.track(name, value);
}

template <class T>
void detail::track_owned(Variables& variables, std::string_view name, T value) {
  variables.track(
      name, std::shared_ptr<Variable>(new OwnedVariable<T>(std::make_unique<T>(std::move(value)))));
}

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/variables-inl.hpp"
#endif
