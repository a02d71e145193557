#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "runhook/checkpoint/variables.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Walks from a `Variables` through its containers to the tensors.
class ItemTree {
 public:
  /// Containers may be nested this deep.
  static constexpr int max_depth = 64;

  /// The entries of `variables`, with containers unexpanded, in an order that depends only on their
  /// names. `prefix` precedes those.
  static TrackedItems list_items(const Variables& variables, const std::string& prefix = {},
                                 const TrackOptions& inherited = {});

  /// What `track` names, as the contents of the container `parent`.
  static TrackedItems list_contents(const TrackedItem& parent, FunctionRef<void(Variables&)> track);

  /// One item for each field of a sequence that is to have `count` elements, judging by one
  /// element. Empty unless the fields are all numbers or fixed arrays.
  static TrackedItems list_columns(const TrackedItem& sequence, std::size_t count,
                                   bool may_construct = false);

  /// `items`, with each container followed by its present contents.
  static TrackedItems flatten_items(TrackedItems items);

  /// The variable of this name, also within a container, or null.
  static std::shared_ptr<Variable> find_variable(const Variables& variables, std::string_view name);

  /// Makes the initial sizes final. With `is_start` they are first recorded again, unless they are
  /// final already.
  static void finalize_initial_sizes(const Variables& variables, bool is_start);

  static void call_restore_callbacks(const Variables& variables, int depth = 0);

 private:
  friend void record_initial_size(TrackedItem& item);

  static Variables track_contents(FunctionRef<void(Variables&)> track);
  /// The signature of one element of a sequence, which `use` gets with the element.
  static void probe_prototype(
      const Sequence& sequence, bool may_construct,
      FunctionRef<void(void* element, Variables& probing, FieldProbe&)> use);
  static bool has_uniform_fields(const Sequence& sequence);
  static void append_flattened(TrackedItems& output, TrackedItem item);
  static void record_size(const TrackedItem& item, InitialSize& size, bool is_new);
};

/// Every variable, group and container as of now.
inline TrackedItems flatten_variables(const Variables& variables) {
  return ItemTree::flatten_items(ItemTree::list_items(variables));
}

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/item_tree-inl.hpp"
#endif
