#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/snapshot.hpp"
#include "runhook/core/containers.hpp"
#include "runhook/core/format.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline std::string find_save_error(const TrackedItem& item) {
  const InitialSize* initial = item.initial_size.get();
  if (item.container) {
    const Shape size = get_size(item);
    Shape initial_size = initial != nullptr ? initial->at_start : size;
    if (initial == nullptr && !item.container->has_fixed_size()) initial_size[0] = 0;
    if (size == initial_size || item.container->can_resize(initial_size, size)) return {};
    return format_message(
        "its size has changed from {} to {}, and a restore could not create its contents. They "
        "need a default constructor, and must not be polymorphic",
        to_string(initial_size), to_string(size));
  }
  if (!item.variable) return {};
  if (initial == nullptr) return item.variable->find_save_error();
  if (initial->value)
    return *initial->value == SavedValue(*item.variable) ? "" : item.variable->find_save_error();
  if (item.is_dynamic || item.options.resizable || initial->at_start.element_count() == 0 ||
      get_size(item).element_count() > 0)
    return item.variable->find_save_error();
  return format_message(
      "it had the shape {} and is now empty, as if it had been moved from. If that is intended, "
      "track it with {{.resizable = true}}",
      to_string(initial->at_start));
}

RUNHOOK_INLINE Snapshot::Snapshot(TrackedItems items, std::optional<Metadata> sizes)
    : items_(std::move(items)), sizes_(std::move(sizes)) {
  // Wider types come first, which aligns each tensor although the format allows no padding. A group
  // chooses its own order, and goes where the most common types stay aligned.
  constexpr std::size_t group_width = 3;
  std::vector<std::size_t> widths(items_.size());
  for (std::size_t i = 0; i < items_.size(); ++i) {
    const Variable* variable = items_[i].variable.get();
    widths[i] = variable == nullptr   ? group_width
                : variable->is_text() ? 1
                                      : size_of(variable->spec().dtype);
  }
  for (std::size_t width = 8; width > 0; --width) {
    for (std::size_t i = 0; i < items_.size(); ++i) {
      if (widths[i] == width) file_order_.push_back(i);
    }
  }
  entries_.reserve(items_.size());
  for (const std::size_t index : file_order_) {
    for_each_variable(items_[index], [&](const std::string& name, const Variable& variable) {
      const TensorSpec spec = variable.spec();
      const std::uint64_t begin = get_data_size();
      const std::uint64_t size =
          static_cast<std::uint64_t>(spec.shape.element_count()) * size_of(spec.dtype);
      entries_.push_back({.name = name,
                          .dtype = std::string(to_string(spec.dtype)),
                          .shape = {spec.shape.begin(), spec.shape.end()},
                          .begin = begin,
                          .end = begin + size});
      if (items_[index].options.shard) set_chunk_checksums(name, ChunkChecksums(size));
    });
  }
}

RUNHOOK_INLINE void Snapshot::write_sizes(Metadata& metadata) const {
  if (sizes_) {
    for (const auto& [key, text] : *sizes_) set_text(metadata, key, text);
  }
  for (const TrackedItem& item : items_) {
    if (!item.container && (!item.initial_size || item.initial_size->value)) continue;
    const Shape size = get_size(item);
    if (item.container)
      set_text(metadata, std::string(size_key_prefix) += item.name,
               format_size(size).append(item.is_column ? columns_suffix : ""));
    if (item.initial_size && item.initial_size->at_start != size)
      set_text(metadata, std::string(initial_size_key_prefix) += item.name,
               format_size(item.initial_size->at_start));
  }
}

RUNHOOK_INLINE void Snapshot::set_chunk_checksums(std::string_view name,
                                                  const ChunkChecksums& checksums) {
  set_text(chunk_checksums_, std::string(chunks_key_prefix).append(name),
           checksums.format_checksums());
}

RUNHOOK_INLINE void Snapshot::write_chunk_checksums(Metadata& metadata) const {
  for (const auto& [key, text] : chunk_checksums_) set_text(metadata, key, text);
}

RUNHOOK_INLINE void Snapshot::throw_unless_restorable() const {
  for (const TrackedItem& item : items_) {
    if (const std::string reason = find_save_error(item); !reason.empty())
      throw ConfigError(format_message("cannot save {}: {}", quote_json(item.name), reason));
  }
}

RUNHOOK_INLINE void Snapshot::for_each_tensor(TensorVisitor visit) {
  std::size_t entry_index = 0;
  for (const std::size_t index : file_order_) {
    for_each_variable(items_[index], [&](const std::string& name, const Variable& variable) {
      if (entry_index == entries_.size()) throw_changed(name);
      TensorEntry& entry = entries_[entry_index++];
      if (entry.name != name ||
          (items_[index].group && variable.spec().shape != Shape(entry.shape)))
        throw_changed(name);
      visit(entry, variable, items_[index]);
    });
  }
  if (entry_index < entries_.size()) throw_changed(entries_[entry_index].name);
}

RUNHOOK_INLINE void Snapshot::throw_changed(std::string_view name) {
  throw ConfigError(format_message(
      "{} changed while it was being saved: a group must write the same tensors at each call",
      quote_json(name)));
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
