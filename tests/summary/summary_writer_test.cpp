#include <Eigen/Core>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "support/assertions.hpp"
#include "support/event_files.hpp"
#include "support/files.hpp"
#include "support/simulated_file_system.hpp"
#include "support/training_fixture.hpp"

namespace summary_writer_test {

using SummaryWriterTest = TrainingFixture;

TEST_F(SummaryWriterTest, FirstRecordMatchesTensorFlow) {
  clock.wall_time_offset = 0;
  rh::SummaryWriter(run_directory, {.clock = &clock}).scalar("x", 1, 1);
  const std::string expected(
      "\x18\0\0\0\0\0\0\0\xa3\x7f\x4b\x22\x09\0\0\0\0\0\0\0\0\x1a\x0d"
      "brain.Event:2\xee\xdf\x28\xa3",
      40);
  EXPECT_EQ(read_file(run_directory / "events.out.tfevents.0000000001.runhook").substr(0, 40),
            expected);
}

TEST_F(SummaryWriterTest, FileNameSortsAfterExistingEventFiles) {
  fs::create_directories(run_directory);
  write_file(run_directory / "events.out.tfevents.2000000000.zhost", "");
  rh::SummaryWriter(run_directory, {.clock = &clock}).scalar("x", 1, 1);
  EXPECT_TRUE(fs::exists(run_directory / "events.out.tfevents.2000000001.runhook"));
}

TEST_F(SummaryWriterTest, ReadsLastStepOfPreviousWriter) {
  rh::SummaryWriter(run_directory).scalar("../a \"tag\"\n", 1, std::int64_t{1} << 40);
  rh::SummaryWriter writer(run_directory);
  EXPECT_EQ(writer.last_step("../a \"tag\"\n"), std::int64_t{1} << 40);
  EXPECT_EQ(writer.last_step("other"), std::nullopt);
}

TEST_F(SummaryWriterTest, RejectsSecondWriterInSameDirectory) {
  const rh::SummaryWriter writer(run_directory);
  EXPECT_THROW(rh::SummaryWriter{run_directory}, rh::IoError);
}

TEST_F(SummaryWriterTest, RetriedFlushLeavesNoTornRecord) {
  SimulatedFileSystem file_system;
  rh::SummaryWriter writer("run", {.storage = file_system.get_storage()});
  for (const std::int64_t step : {1, 2}) {
    writer.scalar("x", 1, step);
    file_system.inject_error("write", ENOSPC);
    EXPECT_THROW(writer.flush(), rh::IoError);
    file_system.interceptor = {};
    writer.flush();
  }
  EXPECT_THAT(read_tag_steps("run", file_system.get_storage())["x"], ElementsAre(1, 2));
}

struct InvalidSummaryCase : NamedCase {
  void (*write_summary)(rh::SummaryWriter&);
};

std::vector<InvalidSummaryCase> make_invalid_summary_cases() {
  using Writer = rh::SummaryWriter;
  return {
      {{"EmptyTag"}, [](Writer& writer) { writer.scalar("", 1, 1); }},
      {{"InvalidUtf8Tag"}, [](Writer& writer) { writer.scalar("\xFF", 1, 1); }},
      {{"InvalidUtf8HParam"}, [](Writer& writer) { writer.hparams({{"name", "\xFF"}}); }},
      {{"FileNameAsImage"}, [](Writer& writer) { writer.image("x", "picture.png", 1); }},
      {{"VectorAsImage"}, [](Writer& writer) { writer.image("x", Eigen::VectorXf::Zero(4), 1); }},
      {{"EmptyImage"}, [](Writer& writer) { writer.image("x", Eigen::MatrixXf(), 1); }},
  };
}

using InvalidSummaryTest = Parameterized<TrainingFixture, InvalidSummaryCase>;

TEST_P(InvalidSummaryTest, ThrowsWithoutWritingRecord) {
  rh::SummaryWriter writer(run_directory);
  EXPECT_THROW(GetParam().write_summary(writer), rh::ConfigError);
  writer.flush();
  EXPECT_THAT(read_tag_steps(run_directory), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(, InvalidSummaryTest, testing::ValuesIn(make_invalid_summary_cases()),
                         GetCaseName());

}  // namespace summary_writer_test
