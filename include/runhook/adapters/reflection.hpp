#pragma once

#if !defined(__cpp_impl_reflection)
#error "runhook/adapters/reflection.hpp needs -std=c++26 -freflection"
#endif

#include <concepts>
#include <meta>

#include "runhook/checkpoint/variables.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {
struct Skip {};
}  // namespace detail

/// Annotates a member that is not state: `[[=rh::skip]] Eigen::MatrixXf scratch;`.
///
/// With this header, which needs `-std=c++26 -freflection`, a struct whose members are public needs
/// no `track_state`. Each member that is neither const nor skipped is tracked under its name.
inline constexpr detail::Skip skip;

namespace detail {

// clang-format off
consteval bool is_skipped(std::meta::info member) {
  for (const std::meta::info annotation : std::meta::annotations_of(member)) {
    if (std::meta::remove_const(std::meta::type_of(annotation)) == ^^Skip) return true;
  }
  return std::meta::is_const_type(std::meta::type_of(member));
}

inline constexpr auto any_access = std::meta::access_context::unchecked();

consteval bool is_in_standard_library(std::meta::info entity) {
  while (std::meta::has_parent(entity) && entity != ^^std) entity = std::meta::parent_of(entity);
  return entity == ^^std;
}

/// A class of the user's whose own data is all public, or skipped.
consteval bool is_plain_struct(std::meta::info type) {
  if (!std::meta::is_class_type(type) || is_in_standard_library(type)) return false;
  for (const std::meta::info base : std::meta::bases_of(type, any_access)) {
    if (!std::meta::is_public(base)) return false;
  }
  for (const std::meta::info member : std::meta::nonstatic_data_members_of(type, any_access)) {
    if (!std::meta::is_public(member) && !is_skipped(member)) return false;
  }
  return true;
}

/// Converts to `T&`, but not to a base of `T`.
template <class T>
struct ExactReference {
  template <std::same_as<T> U>
  operator U&() const;
};

template <class T>
consteval bool has_own_track_state() {
  bool may_be_inherited = false;
  template for (constexpr std::meta::info base : std::define_static_array(std::meta::bases_of(^^T, any_access))) {
    may_be_inherited = may_be_inherited || HasTrackState<typename [:std::meta::type_of(base):]>;
  }
  return may_be_inherited ? HasTrackState<ExactReference<T>> : HasTrackState<T>;
}

/// A struct that only looks like a tensor or a container, or derives from one, still has members to track.
template <class T>
consteval bool is_tracked_by_members() {
  const bool has_members = !std::meta::nonstatic_data_members_of(^^T, any_access).empty();
  const bool has_adapter = HasViewAdapter<T> && !Viewable<T>;
  return !has_own_track_state<T>() && !has_adapter && !RandomState<T> && !EigenTensor<T> &&
         (has_members || !(HasTrackState<T> || Bindable<T> || EigenDense<T> || EigenSparse<T> ||
                           ResizableSequence<T> || Associative<T>));
}

/// Tracks the members of a struct by their names, with those of its bases. It omits those that are
/// const or annotated with `skip`. A base that is not such a struct is tracked as "base".
template <class T>
  requires(is_plain_struct(^^T)) && (is_tracked_by_members<T>())
struct MemberTracker<T> {
  static void track_members(Variables& variables, T& value) {
    template for (constexpr std::meta::info base : std::define_static_array(std::meta::bases_of(^^T, any_access))) {
      using Base = [:std::meta::type_of(base):];
      if constexpr (requires { &MemberTracker<Base>::track_members; }) {
        MemberTracker<Base>::track_members(variables, value);
      } else if constexpr (HasTrackState<Base>) {
        track_state(variables, static_cast<Base&>(value));
      } else {
        variables.track("base", static_cast<Base&>(value));
      }
    }
    template for (constexpr std::meta::info member :
                  std::define_static_array(std::meta::nonstatic_data_members_of(^^T, any_access))) {
      if constexpr (is_skipped(member)) {
      } else if constexpr (std::meta::is_bit_field(member) || !std::meta::has_identifier(member)) {
        static_assert(false, "a bit-field or an anonymous union cannot be tracked: annotate it with [[=rh::skip]]");
      } else {
        variables.track(std::meta::identifier_of(member), value.[:member:]);
      }
    }
  }
};
// clang-format on

}  // namespace detail
}  // namespace runhook::inline RUNHOOK_ABI
