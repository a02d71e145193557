#include <fmt/format.h>

#include <Eigen/Core>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/files.hpp"
#include "support/reference_crc32c.hpp"
#include "support/simulated_file_system.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

namespace checkpoint_reader_test {

class CheckpointReaderTest : public TrainingFixture {
 protected:
  std::string get_verification_error() const {
    return get_error_message<rh::DamagedCheckpointError>([&] { rh::verify_checkpoint(file_path); });
  }

  /// Writes a file with valid syntax and data types that runhook itself never writes.
  void write_foreign_file() const {
    const std::string header =
        R"( {"other":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[3,5],"extra":{"a":[1.5,null]}},
      "\u00e9":{"data_offsets":[0,2],"shape":[],"dtype":"BF16"}, "__metadata__":null,
      "none":{"dtype":"F32","shape":[0,3],"data_offsets":[2,2]},
      "flag":{"dtype":"BOOL","shape":[],"data_offsets":[2,3]}}   )";
    write_file(file_path, encode_header(header) + "\xC0\x3F\x02zz");
  }

  fs::path file_path = root / "file.safetensors";
};

TEST_F(CheckpointReaderTest, ReadsFileWrittenByOtherTools) {
  write_foreign_file();
  float number = 0;
  bool flag = false;
  Eigen::MatrixXf empty_matrix;
  rh::Variables variables;
  variables.track("é", number);
  variables.track("flag", flag);
  variables.track("none", empty_matrix);
  rh::Saver(variables).restore(file_path);
  EXPECT_EQ(number, 1.5F);
  EXPECT_EQ(std::bit_cast<char>(flag), 1);
  EXPECT_EQ(empty_matrix.cols(), 3);
}

TEST_F(CheckpointReaderTest, NamesUnsupportedDataTypeOfTrackedTensor) {
  write_foreign_file();
  float number = 0;
  rh::Variables variables;
  variables.track("other", number);
  EXPECT_THAT(
      get_error_message<rh::CheckpointError>([&] { rh::Saver(variables).restore(file_path); }),
      HasSubstr("F8_E4M3"));
}

TEST_F(CheckpointReaderTest, RejectsHeaderAboveSizeLimit) {
  write_file(file_path, encode_header_size(100'000'001));
  fs::resize_file(file_path, 100'000'009);
  EXPECT_THAT(get_verification_error(), HasSubstr("limit is 100000000"));
}

TEST_F(CheckpointReaderTest, DoesNotTreatNewerFormatVersionAsCorruption) {
  train({.hooks = {stop_at(1)}});
  std::string header = encode_header(
      R"({"__metadata__":{"runhook.header_crc32c":"00000000","runhook.format":"3" and any syntax)");
  // The header checksum covers every byte except its own 8 digits.
  const std::size_t digits_offset = header.find("00000000");
  header.erase(digits_offset, 8);
  header.insert(digits_offset, fmt::format("{:08x}", compute_reference_crc32c(header)));
  write_file(get_checkpoint_path(1), header);
  EXPECT_THAT(get_error_message<rh::CheckpointError>([&] { train({}); }), HasSubstr("upgrade"));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 1));
}

// The file was written by release 0.1, and must never be regenerated.
TEST_F(CheckpointReaderTest, ResumesFromVersion1Checkpoint) {
  fs::create_directories(run_directory);
  fs::copy_file(fs::path(RUNHOOK_TEST_DATA) / "version-1.safetensors", get_checkpoint_path(3));
  Eigen::MatrixXf matrix(2, 3);
  std::vector<Eigen::half> half_values;
  std::int64_t count = 0;
  std::string text, rng_state;
  rh::Variables variables;
  variables.track("matrix", matrix);
  variables.track("halves", half_values);
  variables.track("count", count);
  variables.track("text", text);
  variables.track("rng", rng_state);
  const rh::Outcome outcome =
      train([](rh::Step& step) { step.report("loss", 9); },
            {.variables = variables,
             .hooks = {rh::EarlyStoppingHook({.name = "loss", .patience = 3})},
             .keep_best = rh::KeepBest{"loss"}});
  // The file records two evaluations without improvement, so one more reaches the limit of 3.
  EXPECT_EQ(outcome, (rh::Outcome{rh::StopReason::early_stop, 4}));
  EXPECT_EQ(matrix, (Eigen::MatrixXf{{1, 2, 3}, {4, 5, 6}}));
  EXPECT_THAT(half_values, ElementsAre(Eigen::half(0.5F), Eigen::half(-2)));
  EXPECT_EQ(count, -(std::int64_t{1} << 40));
  EXPECT_EQ(text, "é");
  EXPECT_EQ(rng_state, "libstdc++ 7");
  // The file names step 1 as the best, which this directory lacks.
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("the best checkpoint, step 1, is missing")));
  EXPECT_EQ(rh::best_checkpoint(run_directory), get_checkpoint_path(3));
}

class CorruptCheckpointTest : public TrainingFixture {
 protected:
  CorruptCheckpointTest() {
    train({.checkpoint_dir = "run", .hooks = {stop_at(3)}, .storage = file_system.get_storage()});
    valid_bytes = file_system.read_file("run/ckpt-00000003.safetensors");
  }

  void restore_target(const std::string& bytes) {
    file_system.write_file("copy", bytes);
    saver.restore("copy");
  }

  /// Checks that failed restores left `target` unchanged, and that a valid file still restores.
  void expect_no_side_effects() {
    EXPECT_EQ(target, ToyModel());
    restore_target(valid_bytes);
    EXPECT_EQ(target, model);
  }

  SimulatedFileSystem file_system;
  std::string valid_bytes;
  ToyModel target;
  rh::Saver saver{target.get_variables(), file_system.get_storage()};
};

TEST_F(CorruptCheckpointTest, RejectsEverySingleBitError) {
  for (std::size_t bit = 0; bit < valid_bytes.size() * 8; ++bit) {
    std::string bytes = valid_bytes;
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ 1 << bit % 8);
    ASSERT_THROW(restore_target(bytes), rh::DamagedCheckpointError) << "bit " << bit;
  }
  expect_no_side_effects();
}

TEST_F(CorruptCheckpointTest, RejectsEveryTruncation) {
  for (std::size_t size = 0; size < valid_bytes.size(); ++size)
    ASSERT_THROW(restore_target(valid_bytes.substr(0, size)), rh::DamagedCheckpointError) << size;
  expect_no_side_effects();
}

TEST_F(CorruptCheckpointTest, RejectsTrailingByte) {
  EXPECT_THROW(restore_target(valid_bytes + " "), rh::DamagedCheckpointError);
  expect_no_side_effects();
}

struct InvalidHeaderCase : NamedCase {
  std::string header;
  std::string data;
  std::string expected_message;
};

std::string format_entry(const std::string& shape, const std::string& offsets) {
  return R"("x":{"dtype":"U8","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

std::string format_header(const std::string& shape, const std::string& offsets) {
  return "{" + format_entry(shape, offsets) + "}";
}

std::vector<InvalidHeaderCase> make_invalid_header_cases() {
  return {
      {{"Array"}, "[]", "", "not a JSON object"},
      {{"TrailingText"}, "{} x", "", "not valid JSON"},
      {{"NulByte"}, std::string("{}\0", 3), "", "NUL"},
      {{"MissingField"}, R"({"x":{"dtype":"U8"}})", "", "lacks"},
      {{"NumericMetadata"}, R"({"__metadata__":{"a":1}})", "", "strings"},
      {{"FloatingPointDimension"}, format_header("[1.0]", "[0,1]"), "a", "wrong kind"},
      {{"NegativeDimension"}, format_header("[-1]", "[0,1]"), "a", "wrong kind"},
      {{"GapInData"}, format_header("[1]", "[1,2]"), "ab", "gap"},
      {{"ShapeSizeMismatch"}, format_header("[2]", "[0,1]"), "a", "shape"},
      {{"DuplicateName"},
       "{" + format_entry("[1]", "[0,1]") + "," + format_entry("[1]", "[1,2]") + "}",
       "ab",
       "twice"},
      {{"ShapeOverflow"}, format_header("[4294967296,4294967296]", "[0,0]"), "", "overflows"},
      {{"MissingData"},
       format_header("[1099511627776]", "[0,1099511627776]"),
       "",
       "0 bytes of data"},
      {{"ExcessiveRank"},
       format_header("[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "[0,1]"),
       "a",
       "16 dimensions"},
      {{"ExcessiveNesting"}, R"({"x":{"extra":)" + std::string(100'000, '['), "", "nested"},
  };
}

using InvalidHeaderTest = Parameterized<CheckpointReaderTest, InvalidHeaderCase>;

TEST_P(InvalidHeaderTest, ErrorNamesCause) {
  write_file(file_path, encode_header(GetParam().header) + GetParam().data);
  EXPECT_THAT(get_verification_error(), HasSubstr(GetParam().expected_message));
}

INSTANTIATE_TEST_SUITE_P(, InvalidHeaderTest, testing::ValuesIn(make_invalid_header_cases()),
                         GetCaseName());

}  // namespace checkpoint_reader_test
