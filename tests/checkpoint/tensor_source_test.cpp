#include <array>
#include <map>
#include <span>
#include <string>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/files.hpp"
#include "support/training_fixture.hpp"

namespace tensor_source_test {

class ModelFileTest : public TrainingFixture {
 protected:
  ModelFileTest() { fs::create_directory(model_directory); }

  /// Writes one tensor of two one-byte elements for each name, as another tool would.
  void write_shard(const std::string& file_name, const std::map<std::string, std::string>& tensors,
                   const std::string& dtype = "U8",
                   const std::string& metadata = R"({"format":"pt"})") const {
    std::string header = R"({"__metadata__":)" + metadata, data;
    for (const auto& [name, bytes] : tensors) {
      header += fmt::format(R"(,"{}":{{"dtype":"{}","shape":[2],"data_offsets":[{},{}]}})", name,
                            dtype, data.size(), data.size() + 2);
      data += bytes;
    }
    write_file(model_directory / file_name, encode_header(header + "}") + data);
  }

  void write_index(const std::string& decoder_file, const std::string& prefix = "") const {
    write_shard("model-1.safetensors", {{"encoder", "\1\2"}});
    write_shard("model-2.safetensors", {{"decoder", "\3\4"}});
    write_file(index_path, prefix + R"({"metadata": {"total_size": 4, "nested": [{"a": null}]},)" +
                               "\r\n" +
                               R"("weight_map": {"encoder": "model-1.safetensors", "decoder": ")" +
                               decoder_file + "\"}}");
  }

  void restore_from(const fs::path& path) {
    rh::Variables variables;
    variables.track("encoder", encoder);
    variables.track("decoder", decoder);
    rh::Saver(variables).restore(path);
  }

  std::string get_restore_error() {
    return get_error_message<rh::CheckpointError>([&] { restore_from(model_directory); });
  }

  fs::path model_directory = root / "model";
  fs::path index_path = model_directory / "model.safetensors.index.json";
  std::array<float, 2> encoder{}, decoder{};
};

TEST_F(ModelFileTest, ReadsShardsFromDirectoryOrIndex) {
  write_index("model-2.safetensors", "\xEF\xBB\xBF");
  for (const fs::path& path : {model_directory, index_path}) {
    encoder = decoder = {};
    restore_from(path);
    EXPECT_THAT(encoder, ElementsAre(1, 2));
    EXPECT_THAT(decoder, ElementsAre(3, 4));
  }
}

TEST_F(ModelFileTest, WarmStartRenamesAcrossShards) {
  write_index("model-2.safetensors");
  rh::Variables variables;
  variables.track("head", decoder);
  const rh::WarmStartReport report =
      rh::warm_start(variables, {.from = model_directory, .rename = {{"decoder", "head"}}});
  EXPECT_THAT(decoder, ElementsAre(3, 4));
  EXPECT_THAT(report.unused, ElementsAre("encoder"));
}

TEST_F(ModelFileTest, IndexCannotNameFileOutsideItsDirectory) {
  for (const char* name :
       {"../model/model-2.safetensors", "/etc/hostname", "..", "C:model", "..\\\\x", ""}) {
    write_index(name);
    EXPECT_THAT(get_restore_error(), HasSubstr("is not the name of a file beside it")) << name;
  }
}

TEST_F(ModelFileTest, InvalidIndexChangesNothing) {
  write_index("model-1.safetensors");
  EXPECT_THAT(get_restore_error(), HasSubstr("lacks \"decoder\""));
  for (const char* text :
       {"", "[]", "{}", R"({"weight_map": {"a": 1}})", R"({"weight_map": []})"}) {
    write_file(index_path, text);
    EXPECT_THAT(get_restore_error(), HasSubstr("not a valid index")) << text;
  }
  EXPECT_THAT(encoder, ElementsAre(0, 0));
}

TEST_F(ModelFileTest, ShardsWithoutIndexAreAmbiguous) {
  write_index("model-2.safetensors");
  fs::remove(index_path);
  EXPECT_THAT(get_restore_error(), HasSubstr("shards without an index"));
}

TEST_F(ModelFileTest, MetadataNamesTiedTensor) {
  write_shard("model.safetensors", {{"encoder", "\1\2"}}, "U8",
              R"({"format":"pt","decoder":"encoder"})");
  restore_from(model_directory);
  EXPECT_THAT(decoder, ElementsAre(1, 2));
}

TEST_F(ModelFileTest, NamesThatShareMemoryAreTied) {
  write_shard("model.safetensors", {{"encoder", "\1\2"}});
  EXPECT_THAT(get_restore_error(), HasSubstr("\"decoder\" is tracked"));
  rh::Variables variables;
  variables.track("encoder", encoder);
  variables.track("decoder", std::span(encoder));
  EXPECT_THAT(rh::warm_start(variables, {model_directory}).missing, IsEmpty());
  EXPECT_THAT(encoder, ElementsAre(1, 2));
}

TEST_F(ModelFileTest, WidensFloat8) {
  write_shard("model.safetensors", {{"encoder", "\x38\xFE"}, {"decoder", "\x01\x40"}}, "F8_E4M3");
  restore_from(model_directory);
  EXPECT_THAT(encoder, ElementsAre(1, -448));
  EXPECT_THAT(decoder, ElementsAre(0x1p-9F, 2));
}

TEST_F(ModelFileTest, RefusesQuantizedWeightsWithoutTheirScale) {
  write_shard("model.safetensors",
              {{"encoder", "88"}, {"decoder", "88"}, {"decoder_scale_inv", "88"}}, "F8_E4M3");
  EXPECT_THAT(get_restore_error(), HasSubstr("also track \"decoder_scale_inv\""));
}

}  // namespace tensor_source_test
