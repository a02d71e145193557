#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>

#include "runhook/core/containers.hpp"
#include "runhook/core/function_ref.hpp"
#include "runhook/state/saved_value.hpp"
#include "runhook/state/variable.hpp"

namespace runhook::inline RUNHOOK_ABI {

class Variables;

}  // namespace runhook::inline RUNHOOK_ABI

namespace runhook::inline RUNHOOK_ABI::detail {

class Container;
class Sequence;

// These forward to `Variables`, whose header includes the containers.
template <class T>
void track_value(Variables& variables, std::string_view name, T& value);
template <class T>
void track_owned(Variables& variables, std::string_view name, T value);
/// Takes ownership of `container`.
void track_container(Variables& variables, std::string_view name, Container* container);

/// Whether a restore can create a `T` and then move it into its container.
template <class T>
concept Creatable = std::is_default_constructible_v<T> && std::is_move_constructible_v<T>;

/// What a container can ask of a restore while it stages its contents.
class ContentLoader {
 public:
  /// Loads what `track` names at once, which must therefore not be the user's state. Returns false
  /// if the file is incompatible.
  virtual bool load_now(FunctionRef<void(Variables&)> track) = 0;
  /// False if a rollback returns to a file that lacks the container.
  virtual bool has_stored_contents() const = 0;
  /// In a warm start, the elements that the file lacks stay.
  virtual bool keeps_other_elements() const = 0;
  virtual void reject_file(std::string_view reason) = 0;

 protected:
  ~ContentLoader() = default;
};

/// Tracked state whose set of tensors can change, such as a map or an optional.
class Container {
 public:
  /// Makes staged contents the container's own.
  using Commit = std::function<void()>;

  virtual ~Container() = default;

  /// What determines the names of the contents: a count, the index of an alternative, or
  /// dimensions.
  virtual Shape get_size() const = 0;
  virtual bool is_empty_at(const Shape& size) const { return size.element_count() == 0; }
  /// Whether a restore can change the size from `current` to `size`, which has the right rank.
  virtual bool can_resize(const Shape& /*current*/, const Shape& /*size*/) const { return true; }
  /// Whether it matches its elements by key, whatever their number.
  virtual bool has_keys() const { return false; }
  virtual bool has_fixed_size() const { return false; }

  virtual void track_contents(Variables& contents) const = 0;
  /// Tracks the contents as they will be with `size`, but changes nothing. Those that remain are
  /// tracked in place, and new ones are owned by the result.
  virtual Commit stage_contents(const Shape& size, Variables& contents,
                                ContentLoader& loader) const = 0;

  virtual Sequence* get_sequence() { return nullptr; }
};

/// The size of a variable or a container before training, by which a restore tells growth from a
/// changed model.
struct InitialSize {
  Shape when_tracked{};
  /// When a session or a restore first used it, unless a save came before that.
  Shape at_start{};
  bool is_final = false;
  /// Kept if it cannot be read back from a file, since the program can only start with it again.
  std::optional<SavedValue> value{};
  /// Of a container's contents at that time.
  StringMap<std::shared_ptr<InitialSize>> contents{};
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
