#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <optional>
#include <random>
#include <vector>

#include "support/assertions.hpp"
#include "support/steps.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace batch_sampler_test {

using BatchSamplerTest = TrainingFixture;
using Indices = std::vector<std::int64_t>;

Indices get_epoch_indices(const rh::BatchSampler& sampler, std::int64_t epoch) {
  Indices indices;
  for (std::int64_t i = 0; i < sampler.steps_per_epoch(); ++i) {
    for (const std::int64_t index : sampler.batch(epoch * sampler.steps_per_epoch() + i))
      indices.push_back(index);
  }
  return indices;
}

TEST_F(BatchSamplerTest, EpochIsPermutation) {
  for (const std::int64_t example_count : {1, 2, 15, 16, 17, 100, 1025}) {
    Indices indices = get_epoch_indices(
        rh::BatchSampler({.examples = example_count, .batch_size = 11, .keep_remainder = true}), 0);
    std::sort(indices.begin(), indices.end());
    Indices expected(static_cast<std::size_t>(example_count));
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(indices, expected);
  }
}

TEST_F(BatchSamplerTest, OrderDiffersBetweenEpochs) {
  for (const std::int64_t example_count : {15, 16, 17, 100, 1025}) {
    const rh::BatchSampler sampler(
        {.examples = example_count, .batch_size = 11, .keep_remainder = true});
    EXPECT_NE(get_epoch_indices(sampler, 0), get_epoch_indices(sampler, 1));
  }
}

TEST_F(BatchSamplerTest, DropsRemainderByDefault) {
  EXPECT_EQ(get_epoch_indices(rh::BatchSampler({.examples = 100, .batch_size = 11}), 0).size(),
            99U);
}

TEST_F(BatchSamplerTest, RejectsBatchLargerThanDataset) {
  EXPECT_THROW(rh::BatchSampler({.examples = 5, .batch_size = 6}), rh::ConfigError);
}

TEST_F(BatchSamplerTest, FirstPairIsUniformlyDistributed) {
  const rh::BatchSampler sampler({.examples = 10, .batch_size = 10});
  std::map<Indices, double> counts;
  for (std::int64_t step = 0; step < 18'000; ++step)
    ++counts[{sampler.batch(step)[0], sampler.batch(step)[1]}];
  double chi_squared = 0;
  for (const auto& [pair, count] : counts) chi_squared += (count - 200) * (count - 200) / 200;
  EXPECT_EQ(counts.size(), 90U);
  EXPECT_LT(chi_squared, 136);  // The 99.9th percentile for 89 degrees of freedom.
}

TEST_F(BatchSamplerTest, RanksPartitionGlobalBatch) {
  Indices concatenated;
  for (int rank = 0; rank < 3; ++rank) {
    for (const std::int64_t index :
         rh::BatchSampler({.examples = 100, .batch_size = 20, .rank = rank, .ranks = 3}).batch(7))
      concatenated.push_back(index);
  }
  EXPECT_EQ(concatenated, rh::BatchSampler({.examples = 100, .batch_size = 20}).batch(7));
}

// A run that resumes under a later release must receive the same batches.
TEST_F(BatchSamplerTest, OrderIsStableAcrossReleases) {
  EXPECT_THAT(
      rh::BatchSampler({.examples = 100'000'000, .batch_size = 3, .seed = 42}).batch(50'000'000),
      ElementsAre(13147377, 26889108, 28425883));
}

/// Trains for two epochs of 4 steps, with restarts within an epoch and at its boundary.
class BatchSamplerResumeTest : public TrainingFixture {
 protected:
  void SetUp() override {
    const auto step_fn = [&](rh::Step& step) {
      for (const std::int64_t index : sampler.batch(step.global_step()))
        sampled_indices.push_back(index);
    };
    const auto record_step = [&](rh::SessionRunContext& context) {
      epoch_end_steps.push_back(context.global_step());
    };
    for (const int last_step : {2, 4, 8})
      train(step_fn,
            {.hooks = {stop_at(last_step), rh::on_after_run(sampler.every_epochs(), record_step)}});
  }

  rh::BatchSampler sampler{{.examples = 12, .batch_size = 3}};
  Indices sampled_indices;
  Steps epoch_end_steps;
};

TEST_F(BatchSamplerResumeTest, ContinuesSameSequence) {
  ASSERT_EQ(sampled_indices.size(), 24U);
  EXPECT_EQ(Indices(sampled_indices.begin(), sampled_indices.begin() + 12),
            get_epoch_indices(sampler, 0));
  EXPECT_EQ(Indices(sampled_indices.begin() + 12, sampled_indices.end()),
            get_epoch_indices(sampler, 1));
}

TEST_F(BatchSamplerResumeTest, EpochTriggerFiresOncePerEpoch) {
  EXPECT_THAT(epoch_end_steps, ElementsAre(4, 8));
}

TEST_F(BatchSamplerTest, NoRankGetsEmptyBatchOfRemainder) {
  for (int examples = 4; examples < 30; ++examples) {
    for (int batch_size = 4; batch_size < 10; ++batch_size) {
      const auto make_sampler = [&](int rank, int ranks) {
        return rh::BatchSampler({examples, batch_size, 1, true, rank, ranks});
      };
      std::vector<std::int64_t> indices;
      for (std::int64_t step = 0; step < make_sampler(0, 4).steps_per_epoch(); ++step) {
        for (int rank = 0; rank < 4; ++rank) {
          const std::vector<std::int64_t> batch = make_sampler(rank, 4).batch(step);
          ASSERT_THAT(batch, Not(IsEmpty())) << examples << " " << batch_size;
          indices.insert(indices.end(), batch.begin(), batch.end());
        }
      }
      ASSERT_EQ(indices, rh::BatchSampler({examples, examples, 1}).batch(0))
          << examples << " " << batch_size;
    }
  }
}

class TrackedSamplerTest : public TrainingFixture {
 protected:
  /// Trains `step_count` more steps, and appends the shares of all ranks to `indices`.
  void train_steps(rh::BatchSamplerOptions options, std::int64_t step_count,
                   std::optional<rh::WarmStart> warm_start = {}) {
    std::vector<rh::BatchSampler> samplers;
    rh::Variables variables;
    for (options.rank = 0; options.rank < options.ranks; ++options.rank)
      samplers.emplace_back(options);
    variables.track("sampler", samplers[0]);
    const auto step_fn = [&](rh::Step& step) {
      for (rh::BatchSampler& sampler : samplers) {
        rh::Variables copy;  // Each rank would restore the same checkpoint.
        copy.track("sampler", sampler);
        if (&sampler != samplers.data())
          rh::Saver(copy).restore(*rh::latest_checkpoint(run_directory));
        const std::vector<std::int64_t> batch = sampler.batch(step.global_step());
        EXPECT_THAT(batch, Not(IsEmpty()));
        indices.insert(indices.end(), batch.begin(), batch.end());
      }
    };
    const auto end_epoch = [&](rh::SessionRunContext& context) {
      epoch_ends[samplers[0].epoch(context.global_step())] = std::ssize(indices);
    };
    train(step_fn, {.variables = variables,
                    .hooks = {rh::StopAtStepHook({.num_steps = step_count}),
                              rh::on_after_run(samplers[0].every_epochs(), end_epoch)},
                    .save_summaries = rh::never(),
                    .warm_start = std::move(warm_start)});
  }

  static std::vector<std::int64_t> list_sequence(std::int64_t examples, std::size_t count) {
    std::vector<std::int64_t> sequence;
    for (std::int64_t epoch = 0; sequence.size() < count; ++epoch) {
      for (const std::int64_t index : rh::BatchSampler({examples, examples}).batch(epoch))
        sequence.push_back(index);
    }
    sequence.resize(count);
    return sequence;
  }

  std::vector<std::int64_t> indices;
  std::map<std::int64_t, std::int64_t> epoch_ends;
};

TEST_F(TrackedSamplerTest, ContinuesEpochWithAnotherBatchSize) {
  train_steps({100, 10}, 4);
  train_steps({100, 20}, 2);
  train_steps({100, 20}, 6);
  EXPECT_EQ(indices, list_sequence(100, 200));
  EXPECT_EQ(epoch_ends, (std::map<std::int64_t, std::int64_t>{{1, 100}, {2, 200}}));
  EXPECT_THAT(
      log.warnings,
      ElementsAre(HasSubstr("batch_size 10 -> 20, so it continues at offset 40 of epoch 0")));
}

TEST_F(TrackedSamplerTest, RandomChangesSkipAndRepeatNothing) {
  std::minstd_rand rng(1);
  for (int job = 0; job < 60; ++job) {
    const int ranks = static_cast<int>(rng() % 5) + 1;
    const auto batch_size = static_cast<std::int64_t>(rng() % 6) + ranks;
    train_steps({.examples = 23, .batch_size = batch_size, .keep_remainder = true, .ranks = ranks},
                static_cast<std::int64_t>(rng() % 4) + 1);
  }
  EXPECT_EQ(indices, list_sequence(23, indices.size()));
  ASSERT_GT(epoch_ends.size(), 20U);
  for (const auto& [epoch, index_count] : epoch_ends) EXPECT_EQ(index_count, 23 * epoch);
}

TEST_F(TrackedSamplerTest, ChangedDatasetBeginsNextEpoch) {
  train_steps({100, 10}, 4);
  indices.clear();
  train_steps({120, 10}, 12);
  EXPECT_EQ(indices, rh::BatchSampler({120, 120}).batch(1));
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("examples 100 -> 120")));
}

TEST_F(TrackedSamplerTest, WarmStartBeginsFirstEpoch) {
  train_steps({100, 10}, 4);
  indices.clear();
  train_steps({100, 20}, 5, rh::WarmStart{std::exchange(run_directory, root / "new")});
  EXPECT_EQ(indices, list_sequence(100, 100));
}

}  // namespace batch_sampler_test
