#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/files.hpp"
#include "support/test_hooks.hpp"
#include "support/thread_ranks.hpp"
#include "support/training_fixture.hpp"

namespace shard_layout_test {

/// Counts the bytes that are read from the system's file system.
class CountingFileSystem final : public rh::FileSystem {
 public:
  std::error_code open(const fs::path& path, rh::OpenMode mode,
                       std::unique_ptr<rh::FileHandle>& handle) override {
    const std::error_code error = system_->open(path, mode, handle);
    if (!error && mode == rh::OpenMode::read)
      handle = std::make_unique<Reader>(std::move(handle), read_size);
    return error;
  }
  std::error_code list(const fs::path& directory,
                       std::vector<rh::DirectoryEntry>& entries) override {
    return system_->list(directory, entries);
  }
  std::error_code create_directory(const fs::path& directory) override {
    return system_->create_directory(directory);
  }
  std::error_code sync_directory(const fs::path& directory) override {
    return system_->sync_directory(directory);
  }
  std::error_code rename(const fs::path& source, const fs::path& destination) override {
    return system_->rename(source, destination);
  }
  std::error_code remove(const fs::path& path) override { return system_->remove(path); }

  std::size_t read_size = 0;

 private:
  struct Reader final : rh::FileHandle {
    Reader(std::unique_ptr<rh::FileHandle> handle, std::size_t& counter)
        : file(std::move(handle)), total(&counter) {}
    std::error_code read(std::uint64_t offset, std::span<char> buffer,
                         std::size_t& count) override {
      *total += buffer.size();
      return file->read(offset, buffer, count);
    }
    std::error_code write(std::uint64_t offset, std::string_view bytes,
                          std::size_t& count) override {
      return file->write(offset, bytes, count);
    }
    std::error_code size(std::uint64_t& byte_count) override { return file->size(byte_count); }
    std::error_code truncate(std::uint64_t byte_count) override {
      return file->truncate(byte_count);
    }
    std::error_code sync() override { return file->sync(); }
    std::error_code close() override { return file->close(); }
    std::error_code try_lock() override { return file->try_lock(); }

    std::unique_ptr<rh::FileHandle> file;
    std::size_t* total;
  };

  rh::FileSystem* system_ = &rh::system_file_system();
};

struct Block {
  std::int64_t row, column, row_count, column_count;
};

/// A matrix whose element (i, j) is `1000 * i + j` plus the number of steps.
class ShardTest : public TrainingFixture {
 protected:
  using Partition = std::function<Block(int rank, int rank_count)>;

  Block split_rows(int rank, int count) const {
    return {row_count * rank / count, 0, row_count * (rank + 1) / count - row_count * rank / count,
            column_count};
  }
  Block split_columns(int rank, int count) const {
    return {0, column_count * rank / count, row_count,
            column_count * (rank + 1) / count - column_count * rank / count};
  }

  static Eigen::MatrixXf make_values(const Block& block, std::int64_t step) {
    Eigen::MatrixXf values(block.row_count, block.column_count);
    for (std::int64_t j = 0; j < block.column_count; ++j) {
      for (std::int64_t i = 0; i < block.row_count; ++i)
        values.data()[j * block.row_count + i] =
            static_cast<float>(1000 * (block.row + i) + block.column + j + step);
    }
    return values;
  }

  rh::TrackOptions make_shard(const Block& block) const {
    return {.shard = rh::ShardSpec{.global_shape = {row_count, column_count},
                                   .offsets = {block.row, block.column}}};
  }

  /// Returns each rank's error message.
  std::vector<std::string> train_ranks(int rank_count, std::int64_t last_step,
                                       const Partition& partition) {
    read_ratios.assign(static_cast<std::size_t>(rank_count), 0);
    return run_on_ranks(rank_count, [&](rh::Coordinator& coordinator) {
      const Block block = partition(coordinator.rank(), rank_count);
      Eigen::MatrixXf weights = Eigen::MatrixXf::Zero(block.row_count, block.column_count);
      rh::Variables variables;
      variables.track("weights", weights, make_shard(block));
      CountingFileSystem file_system;
      rh::Session session(
          {.checkpoint_dir = run_directory,
           .variables = variables,
           .hooks = {stop_at(last_step)},
           .init_fn = [&] { weights = make_values(block, 0); },
           .coordinator = &coordinator,
           .log = coordinator.rank() == 0 ? log.make_sink() : [](rh::LogLevel, std::string_view) {},
           .storage = {.in_place = is_in_place,
                       .file_system = is_async ? nullptr : &file_system,
                       .thread_count = is_async ? 2 : 1},
           .async_save = is_async});
      read_ratios[static_cast<std::size_t>(coordinator.rank())] =
          static_cast<double>(file_system.read_size) / static_cast<double>(4 * weights.size());
      for ([[maybe_unused]] rh::Step& step : session.steps()) weights.array() += 1;
      session.close();
      EXPECT_TRUE(weights == make_values(block, last_step))
          << "rank " << coordinator.rank() << " of " << rank_count;
    });
  }

  std::int64_t row_count = 601;
  std::int64_t column_count = 403;
  bool is_async = false;
  bool is_in_place = false;
  Partition by_rows = [this](int rank, int count) { return split_rows(rank, count); };
  Partition by_columns = [this](int rank, int count) { return split_columns(rank, count); };
  std::vector<double> read_ratios;
};

TEST_F(ShardTest, OtherRankCountsReadLittleMoreThanTheirOwnRows) {
  for (const auto& [first_count, second_count] :
       {std::pair(4, 3), {4, 8}, {4, 1}, {1, 8}, {4, 4}}) {
    fs::remove_all(run_directory);
    EXPECT_THAT(train_ranks(first_count, 1, by_rows), testing::Each(""));
    EXPECT_THAT(train_ranks(second_count, 2, by_rows), testing::Each(""));
    EXPECT_THAT(read_ratios, testing::Each(AllOf(testing::Ge(1), testing::Le(1.5))))
        << first_count << " to " << second_count;
  }
}

TEST_F(ShardTest, RowsResumeAsColumnsInEachWayOfSaving) {
  row_count = 1500;
  column_count = 1501;
  for (const int mode : {0, 1, 2}) {
    is_async = mode == 1;
    is_in_place = mode == 2;
    fs::remove_all(run_directory);
    EXPECT_THAT(train_ranks(2, 1, by_rows), testing::Each(""));
    EXPECT_THAT(train_ranks(3, 1, by_columns), testing::Each(""));
  }
}

TEST_F(ShardTest, NarrowColumnsOfLongRowsSkipTheRest) {
  row_count = 4;
  column_count = 200'000;
  train_ranks(2, 0, by_rows);
  EXPECT_THAT(train_ranks(4, 0, by_columns), testing::Each(""));
  EXPECT_THAT(read_ratios, testing::Each(testing::Le(1.5)));
}

TEST_F(ShardTest, RandomGridsResumeExactly) {
  std::mt19937 rng(1);
  row_count = 5;  // Some blocks are empty.
  column_count = 700;
  for (std::int64_t step = 1; step <= 12; ++step) {
    const int grid_rows = 1 + static_cast<int>(rng() % 6);
    const int grid_columns = 1 + static_cast<int>(rng() % 2);
    const auto by_grid = [&](int rank, int /*count*/) {
      const Block rows = split_rows(rank % grid_rows, grid_rows);
      const Block columns = split_columns(rank / grid_rows, grid_columns);
      return Block{rows.row, columns.column, rows.row_count, columns.column_count};
    };
    EXPECT_THAT(train_ranks(grid_rows * grid_columns, step, by_grid), testing::Each(""));
  }
}

TEST_F(ShardTest, GapOverlapAndExcessAreRefusedAtTheStart) {
  train_ranks(2, 1, by_rows);
  const auto shift_second = [&](std::int64_t row_change, std::int64_t count_change) {
    return train_ranks(2, 1, [&](int rank, int count) {
      Block block = split_rows(rank, count);
      block.row += rank * row_change;
      block.row_count += rank * count_change;
      return block;
    });
  };
  EXPECT_THAT(shift_second(1, -1), testing::Each(HasSubstr("leave a gap")));
  EXPECT_THAT(shift_second(-1, 0), testing::Each(HasSubstr("ranks 0 and 1 overlap at [299, 0]")));
  EXPECT_THAT(shift_second(1, 0),
              testing::Each(HasSubstr("do not fit its global_shape [601, 403]")));
  EXPECT_THAT(train_ranks(1, 1, [&](int, int) { return split_rows(0, 2); }),
              ElementsAre(HasSubstr("leave a gap")));
}

TEST_F(ShardTest, ChangedGlobalShapeIsRefused) {
  train_ranks(2, 1, by_rows);
  row_count = 600;
  EXPECT_THAT(train_ranks(2, 1, by_rows),
              testing::Each(HasSubstr("global_shape is [600, 403] in the program and [601, 403]")));
}

TEST_F(ShardTest, MissingOrDamagedShardFallsBackOnEveryRank) {
  for (const bool is_missing : {true, false}) {
    fs::remove_all(run_directory);
    train_ranks(4, 1, by_rows);
    const fs::path path = run_directory / "ckpt-00000001.rank-3.safetensors";
    is_missing ? (void)fs::remove(path) : flip_last_bit(path);
    EXPECT_THAT(train_ranks(3, 0, by_rows), testing::Each(""));
    EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0));
  }
}

TEST_F(ShardTest, RankFileOfAnotherSaveOrRankIsDamage) {
  row_count = 4;
  train_ranks(2, 1, by_rows);
  fs::rename(run_directory, root / "other");
  train_ranks(2, 1, by_rows);
  for (const char* source :
       {"other/ckpt-00000001.rank-1.safetensors", "run/ckpt-00000000.rank-1.safetensors",
        "run/ckpt-00000001.rank-0.safetensors"}) {
    write_file(run_directory / "ckpt-00000001.rank-1.safetensors", read_file(root / source));
    EXPECT_THROW(rh::verify_checkpoint(get_checkpoint_path(1)), rh::DamagedCheckpointError)
        << source;
  }
}

TEST_F(ShardTest, AbandonedStepKeepsItsRankFiles) {
  train_ranks(2, 1, by_rows);
  rh::roll_back_run(run_directory, 0);
  train_ranks(3, 1, by_rows);
  EXPECT_NO_THROW(rh::verify_checkpoint(get_checkpoint_path(1) += ".abandoned"));
}

TEST_F(ShardTest, PlainVariableTakesTheWholeTensor) {
  train_ranks(3, 1, by_columns);
  Eigen::MatrixXd whole;
  rh::Variables variables;
  variables.track("model/weights", whole);
  const rh::WarmStartReport report =
      rh::warm_start(variables, {.from = run_directory, .rename = {{"", "model/"}}});
  EXPECT_THAT(report.loaded, ElementsAre("model/weights"));
  EXPECT_THAT(report.unused, IsEmpty());
  EXPECT_TRUE(whole.cast<float>() == make_values(split_rows(0, 1), 1));

  flip_last_bit(run_directory / "ckpt-00000001.rank-2.safetensors");
  whole.setZero();
  EXPECT_THROW(rh::warm_start(variables, {.from = run_directory, .rename = {{"", "model/"}}}),
               rh::DamagedCheckpointError);
  EXPECT_TRUE(whole.isZero());
}

TEST_F(ShardTest, ModelReaderReadsAnyRangeAcrossBlocks) {
  train_ranks(3, 0, by_columns);
  const Eigen::VectorXf expected = make_values(split_rows(0, 1), 0).reshaped<Eigen::RowMajor>();
  rh::ModelReader reader(run_directory);
  const rh::ModelTensor& tensor =
      *std::ranges::find(reader.get_tensors(), "weights", &rh::ModelTensor::name);
  std::mt19937 rng(1);
  for (int i = 0; i < 30; ++i) {
    Eigen::VectorXf part(rng() % 1500);
    const auto first = static_cast<std::int64_t>(rng() % 200'000);
    reader.read_elements(tensor, first,
                         {reinterpret_cast<char*>(part.data()), rh::DType::f32, {part.size()}});
    EXPECT_TRUE(part == expected.segment(first, part.size())) << first << " " << part.size();
  }
  EXPECT_THROW(reader.read_elements(tensor, expected.size(), {nullptr, rh::DType::f32, {1}}),
               rh::ConfigError);
}

TEST_F(ShardTest, ShardTakesItsBlockOfAPlainTensor) {
  Eigen::MatrixXf whole = make_values(split_rows(0, 1), 0);
  rh::Variables saved;
  saved.track("weights", whole);
  rh::Saver(saved).save(root / "model.safetensors");

  const Block block{7, 9, 100, 50};
  Eigen::MatrixXf part(block.row_count, block.column_count);
  rh::Variables variables;
  variables.track("weights", part, make_shard(block));
  rh::Saver(variables).restore(root / "model.safetensors");
  EXPECT_TRUE(part == make_values(block, 0));
  EXPECT_THROW(rh::Saver(variables).save(root / "part.safetensors"), rh::ConfigError);
}

TEST_F(ShardTest, LayersMoveBetweenRanks) {
  const auto train_stages = [&](int rank_count, int layer_count, std::int64_t last_step) {
    return run_on_ranks(rank_count, [&](rh::Coordinator& coordinator) {
      std::map<int, Eigen::VectorXi> layers;
      rh::Variables variables;
      for (int i = coordinator.rank(); i < layer_count; i += rank_count)
        variables.track(fmt::format("layer_{}", i), layers[i] = Eigen::VectorXi::Zero(2),
                        {.shard = rh::ShardSpec{{2}, {0}}});
      const auto step_fn = [&](rh::Step& /*step*/) {
        for (auto& [index, layer] : layers) layer.array() += index + 1;
      };
      rh::MonitoredTrainingSession(step_fn, {.checkpoint_dir = run_directory,
                                             .variables = variables,
                                             .hooks = {stop_at(last_step)},
                                             .coordinator = &coordinator,
                                             .log = [](rh::LogLevel, std::string_view) {}})
          .train();
      for (const auto& [index, layer] : layers) EXPECT_EQ(layer(1), (index + 1) * last_step);
    });
  };
  for (const int rank_count : {1, 2, 3})
    EXPECT_THAT(train_stages(rank_count, 4, rank_count), testing::Each(""));
  EXPECT_THAT(train_stages(2, 3, 4),
              testing::Each(HasSubstr("\"layer_3\" is in the file, but is not tracked")));
}

TEST_F(ShardTest, ContainerCannotBeAShard) {
  std::vector<std::string> words;
  rh::Variables variables;
  EXPECT_THAT(
      get_error_message<rh::ConfigError>([&] { variables.track("words", words, make_shard({})); }),
      HasSubstr("only one tensor of numbers"));
}

class RankCountChangeTest : public TrainingFixture {
 protected:
  /// Each step adds the rank plus 1 to a per-rank sum that starts at 100. Returns the sums.
  std::vector<int> train_ranks(int rank_count, std::int64_t last_step, rh::OnRankCountChange policy,
                               bool aborts_once = false) {
    std::vector<int> sums(static_cast<std::size_t>(rank_count), 100);
    errors = run_on_ranks(rank_count, [&](rh::Coordinator& coordinator) {
      int& sum = sums[static_cast<std::size_t>(coordinator.rank())];
      rh::Variables variables;
      variables.track("sum", sum, {.per_rank = true, .on_rank_count_change = policy});
      const auto step_fn = [&](rh::Step& step) {
        sum += coordinator.rank() + 1;
        if (aborts_once && step.recoveries() == 0) throw rh::AbortedError();
      };
      rh::MonitoredTrainingSession(step_fn, {.checkpoint_dir = run_directory,
                                             .variables = variables,
                                             .hooks = {stop_at(last_step)},
                                             .coordinator = &coordinator,
                                             .log = [](rh::LogLevel, std::string_view) {}})
          .train();
    });
    return sums;
  }

  std::vector<std::string> errors;
};

TEST_F(RankCountChangeTest, IsAnErrorWithoutAPolicy) {
  train_ranks(2, 1, rh::OnRankCountChange::fail);
  train_ranks(3, 2, rh::OnRankCountChange::fail);
  EXPECT_THAT(errors,
              testing::Each(AllOf(HasSubstr("\"sum\""), HasSubstr("on_rank_count_change"))));
}

TEST_F(RankCountChangeTest, ReinitializeAppliesOnlyToAChange) {
  train_ranks(2, 1, rh::OnRankCountChange::reinitialize);
  EXPECT_THAT(train_ranks(2, 2, rh::OnRankCountChange::reinitialize), ElementsAre(102, 104));
  EXPECT_THAT(train_ranks(3, 3, rh::OnRankCountChange::reinitialize, true),
              ElementsAre(101, 102, 103));
}

TEST_F(RankCountChangeTest, FallbackKeepsNothingOfTheDamagedStep) {
  constexpr auto policy = rh::OnRankCountChange::keep_by_rank;
  train_ranks(2, 1, policy);
  train_ranks(3, 2, policy);
  flip_last_bit(run_directory / "ckpt-00000002.rank-0.safetensors");
  EXPECT_THAT(train_ranks(3, 1, policy), ElementsAre(101, 102, 100));
}

TEST_F(RankCountChangeTest, KeepByRankInitializesOnlyNewRanks) {
  constexpr auto policy = rh::OnRankCountChange::keep_by_rank;
  train_ranks(1, 1, policy);
  EXPECT_THAT(train_ranks(2, 2, policy), ElementsAre(102, 102));
  EXPECT_THAT(train_ranks(3, 3, policy, true), ElementsAre(103, 104, 103));
  EXPECT_THAT(train_ranks(1, 4, policy), ElementsAre(104));
}

}  // namespace shard_layout_test
