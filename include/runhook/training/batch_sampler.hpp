#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "runhook/checkpoint/variables.hpp"
#include "runhook/session/trigger.hpp"
#include "runhook/training/shuffle.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of a `BatchSampler`.
struct BatchSamplerOptions {
  std::int64_t examples = 0;  ///< The size of the data set. It is required, and less than 2^62.
  /// Over all ranks together. It is required, and may exceed `examples` only with `keep_remainder`.
  std::int64_t batch_size = 0;
  std::uint64_t seed = 0;  ///< Determines the permutation of each epoch.
  /// End each epoch with a short batch, instead of omitting the examples that do not fill one. If
  /// it would leave a rank without an example, it takes some from the batches before it, or else
  /// joins them.
  bool keep_remainder = false;
  int rank = 0;  ///< Which share of each batch this process takes, from 0 to `ranks` - 1.
  /// The number of shares, at most `batch_size` and `examples`. The order of the examples does not
  /// depend on it.
  int ranks = 1;
};

/// Batches of example indices, reshuffled for each epoch, in constant memory. A batch depends only
/// on the options and the step, on every platform and in every release.
///
/// If the sampler is tracked and a restart changes `batch_size`, `keep_remainder` or `ranks`, it
/// continues the epoch where it was. With other `examples` or another `seed`, it begins the next
/// epoch. Its copies and its triggers follow.
class BatchSampler {
 public:
  /// Throws `ConfigError` for an option that is out of range.
  explicit BatchSampler(const BatchSamplerOptions& options);

  /// The number of batches in a whole epoch.
  std::int64_t steps_per_epoch() const { return count_batches(options_, options_.examples); }
  /// The number of epochs completed after `global_step` steps.
  std::int64_t epoch(std::int64_t global_step) const;
  /// Fires on the last step of every `epochs`-th epoch. Throws `ConfigError` unless `epochs` is
  /// positive.
  Trigger every_epochs(std::int64_t epochs = 1) const;
  /// This rank's indices for the step that follows `global_step`, as given by
  /// `Step::global_step()`. Throws `ConfigError` for a negative step.
  std::vector<std::int64_t> batch(std::int64_t global_step) const;

  /// Found by `Variables::track`.
  friend void track_state(Variables& variables, BatchSampler& sampler) {
    sampler.track_position(variables);
  }

 private:
  /// A place in the sequence of examples.
  struct Position {
    std::int64_t epoch = 0;
    /// A negative one counts back into the epoch before, whose last examples could not fill the
    /// ranks.
    std::int64_t offset = 0;
  };

  /// Where the options last changed.
  struct Origin {
    std::int64_t step = 0;
    Position position{};
    /// Epoch e, from the origin's on, ends with step `shift + (e + 1) * steps_per_epoch()`.
    std::int64_t shift = 0;
  };

  static std::int64_t count_batches(const BatchSamplerOptions& options, std::int64_t example_count);
  /// The batch that follows `step`: where it begins, and its size.
  static std::pair<Position, std::int64_t> locate_batch(const BatchSamplerOptions& options,
                                                        const Origin& origin, std::int64_t step);
  void track_position(Variables& variables) const;
  void load_position(GroupReader& in) const;

  BatchSamplerOptions options_;
  detail::Shuffle shuffle_;
  std::shared_ptr<Origin> origin_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/training/batch_sampler-inl.hpp"
#endif
