#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/training/batch_sampler.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE BatchSampler::BatchSampler(const BatchSamplerOptions& options)
    : options_(options),
      shuffle_(static_cast<std::uint64_t>(options.examples)),
      origin_(new Origin) {
  const auto is_valid_count = [](std::int64_t count) {
    return count >= 1 && count < std::int64_t{1} << 62;
  };
  if (!is_valid_count(options.examples) || !is_valid_count(options.batch_size) ||
      (options.batch_size > options.examples && !options.keep_remainder)) {
    throw ConfigError(
        detail::format_message("BatchSampler has {} examples and a batch_size of {}, and needs 1 "
                               "<= batch_size <= examples < 2^62",
                               options.examples, options.batch_size));
  }
  if (options.rank < 0 || options.rank >= options.ranks ||
      options.ranks > std::min(options.batch_size, options.examples)) {
    throw ConfigError(detail::format_message(
        "BatchSampler has rank {} of {}, and needs 0 <= rank < ranks <= batch_size and examples",
        options.rank, options.ranks));
  }
}

RUNHOOK_INLINE std::int64_t BatchSampler::epoch(std::int64_t global_step) const {
  return global_step < origin_->step ? global_step / steps_per_epoch()
                                     : (global_step - origin_->shift) / steps_per_epoch();
}

RUNHOOK_INLINE Trigger BatchSampler::every_epochs(std::int64_t epochs) const {
  return detail::every_shifted_steps(epochs * steps_per_epoch(), {origin_, &origin_->shift});
}

RUNHOOK_INLINE std::vector<std::int64_t> BatchSampler::batch(std::int64_t global_step) const {
  using namespace detail;
  if (global_step < 0)
    throw ConfigError(format_message("there is no batch for step {}", global_step));
  const auto [start, size] =
      locate_batch(options_, global_step < origin_->step ? Origin() : *origin_, global_step);
  const auto get_share_offset = [this, offset = start.offset, count = size](int rank) {
    return offset + count / options_.ranks * rank +
           std::min<std::int64_t>(rank, count % options_.ranks);
  };
  std::int64_t offset = get_share_offset(options_.rank);
  std::vector<std::int64_t> indices(
      static_cast<std::size_t>(get_share_offset(options_.rank + 1) - offset));
  const auto carried_count =
      static_cast<std::size_t>(std::clamp<std::int64_t>(-offset, 0, std::ssize(indices)));
  for (std::int64_t& index : indices) {
    index = offset < 0 ? offset + options_.examples : offset;
    ++offset;
  }
  const auto permute = [&](std::int64_t epoch_index, std::span<std::int64_t> positions) {
    shuffle_.permute_positions(mix_bits(mix_bits(options_.seed + 0x9E3779B97F4A7C15) +
                                        static_cast<std::uint64_t>(epoch_index)),
                               positions);
  };
  permute(start.epoch - 1, std::span(indices).first(carried_count));
  permute(start.epoch, std::span(indices).subspan(carried_count));
  return indices;
}

RUNHOOK_INLINE std::int64_t BatchSampler::count_batches(const BatchSamplerOptions& options,
                                                        std::int64_t example_count) {
  if (!options.keep_remainder) return example_count / options.batch_size;
  return std::min((example_count + options.batch_size - 1) / options.batch_size,
                  example_count / options.ranks);
}

RUNHOOK_INLINE std::pair<BatchSampler::Position, std::int64_t> BatchSampler::locate_batch(
    const BatchSamplerOptions& options, const Origin& origin, std::int64_t step) {
  const std::int64_t epoch_length = count_batches(options, options.examples);
  const std::int64_t epoch_index = (step - origin.shift) / epoch_length;
  const std::int64_t first_offset =
      epoch_index == origin.position.epoch ? origin.position.offset : 0;
  const std::int64_t skipped_count = std::max<std::int64_t>(first_offset, 0);
  const std::int64_t batch_count = count_batches(options, options.examples - skipped_count);
  const auto get_offset = [&](std::int64_t remaining_count) {
    if (remaining_count == batch_count) return first_offset;
    if (remaining_count == 0 && options.keep_remainder) return options.examples;
    return std::min(skipped_count + (batch_count - remaining_count) * options.batch_size,
                    options.examples - remaining_count * options.ranks);
  };
  const std::int64_t remaining_count = epoch_length - (step - origin.shift) % epoch_length;
  const std::int64_t offset = get_offset(remaining_count);
  return {{epoch_index, offset}, get_offset(remaining_count - 1) - offset};
}

/// The step and the origin give the position, so nothing changes from one step to the next.
RUNHOOK_INLINE void BatchSampler::track_position(Variables& variables) const {
  variables.track_group(
      "position",
      [options = options_, origin = origin_](GroupWriter& out) {
        out.write("options", std::array<std::int64_t, 5>{options.examples, options.batch_size,
                                                         static_cast<std::int64_t>(options.seed),
                                                         options.keep_remainder, options.ranks});
        out.write("origin", std::array{origin->step, origin->position.epoch,
                                       origin->position.offset, origin->shift});
      },
      [sampler = *this](GroupReader& in) { sampler.load_position(in); });
}

RUNHOOK_INLINE void BatchSampler::load_position(GroupReader& in) const {
  using namespace detail;
  *origin_ = {};
  if (in.is_warm_start() || in.names().empty()) return;
  std::array<std::int64_t, 5> saved{};
  std::array<std::int64_t, 4> origin{};
  in.read("options", saved);
  in.read("origin", origin);
  const BatchSampler old({saved[0], saved[1], static_cast<std::uint64_t>(saved[2]), saved[3] != 0,
                          0, static_cast<int>(saved[4])});
  *origin_ = {origin[0], {origin[1], origin[2]}, origin[3]};
  const BatchSamplerOptions& before = old.options_;
  const bool has_same_order = before.examples == options_.examples && before.seed == options_.seed;
  if (has_same_order && before.batch_size == options_.batch_size &&
      before.keep_remainder == options_.keep_remainder && before.ranks == options_.ranks)
    return;
  const std::optional<std::int64_t> step = in.get_step();
  if (!step)
    throw CheckpointError(
        "a BatchSampler can only change its options in a checkpoint that has a step");

  Position position = locate_batch(before, *origin_, *step).first;
  const std::int64_t remaining_count = options_.examples - position.offset;
  if (!has_same_order) {
    position = {position.epoch + (position.offset > 0 ? 1 : 0), 0};
  } else if (position.offset > 0 && count_batches(options_, remaining_count) == 0) {
    position = {position.epoch + 1, options_.keep_remainder ? -remaining_count : 0};
  } else if (position.offset < 0 && !options_.keep_remainder) {
    position.offset = 0;
  }
  const std::int64_t batch_count =
      count_batches(options_, options_.examples - std::max<std::int64_t>(position.offset, 0));
  *origin_ = {*step, position, *step + batch_count - (position.epoch + 1) * steps_per_epoch()};
  std::string changes;
  const auto add_change = [&](std::string_view name, auto old_value, auto new_value) {
    if (old_value != new_value)
      changes += format_message("{} {} -> {}, ", name, old_value, new_value);
  };
  add_change("examples", before.examples, options_.examples);
  add_change("batch_size", before.batch_size, options_.batch_size);
  add_change("seed", before.seed, options_.seed);
  add_change("keep_remainder", before.keep_remainder, options_.keep_remainder);
  add_change("ranks", before.ranks, options_.ranks);
  in.warn(format_message("{}so it continues at offset {} of epoch {}", changes, position.offset,
                         position.epoch));
}

}  // namespace runhook::inline RUNHOOK_ABI
