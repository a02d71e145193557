#include <cerrno>
#include <filesystem>
#include <optional>
#include <runhook/core/error.hpp>
#include <runhook/io/storage_client.hpp>
#include <string>
#include <string_view>
#include <system_error>

#include "support/assertions.hpp"
#include "support/files.hpp"
#include "support/simulated_file_system.hpp"

namespace storage_client_test {

using PersistedChanges = SimulatedFileSystem::PersistedChanges;

class StorageClientTest : public testing::Test {
 protected:
  SimulatedFileSystem file_system;
  rh::StorageClient client{file_system.get_storage()};
};

TEST_F(StorageClientTest, DefaultsToRealFileSystem) {
  const TemporaryDirectory directory;
  write_file(directory.get_path() / "file", "contents");
  EXPECT_EQ(rh::StorageClient().read_file(directory.get_path() / "file"), "contents");
}

TEST_F(StorageClientTest, OpenErrorNamesPath) {
  EXPECT_THAT(get_error_message<rh::IoError>([&] { client.open_file("missing.bin"); }),
              HasSubstr("missing.bin"));
}

TEST_F(StorageClientTest, MissingFileIsNotAnErrorForQueries) {
  EXPECT_FALSE(client.has_file("missing"));
  EXPECT_FALSE(client.open_file_if_exists("missing").has_value());
  EXPECT_EQ(client.read_file("missing"), std::nullopt);
}

TEST_F(StorageClientTest, DoesNotTreatOpenErrorAsMissingFile) {
  file_system.inject_error("open", EIO);
  EXPECT_THROW(client.has_file("file"), rh::IoError);
}

TEST_F(StorageClientTest, RemoveIsIdempotent) {
  file_system.write_file("file", "contents");
  client.remove_file("file");
  EXPECT_FALSE(client.has_file("file"));
  EXPECT_NO_THROW(client.remove_file("file"));
}

TEST_F(StorageClientTest, MissingDirectoryIsEmpty) {
  EXPECT_THAT(client.list_directory("missing"), IsEmpty());
}

TEST_F(StorageClientTest, DoesNotTreatListErrorAsEmptyDirectory) {
  file_system.inject_error("list", EIO);
  EXPECT_THROW(client.list_directory("directory"), rh::IoError);
}

TEST_F(StorageClientTest, CreatesAncestorsDurably) {
  client.create_directories("a/b/c");
  file_system.simulate_power_failure(PersistedChanges::none);
  EXPECT_THAT(file_system.list_paths(), ElementsAre("a", "a/b", "a/b/c"));
}

TEST_F(StorageClientTest, RetriesInterruptedOperations) {
  file_system.write_file("file", "contents");
  int call_count = 0;
  file_system.interceptor = [&](std::string_view /*operation*/, std::string_view /*path*/) {
    return ++call_count % 3 != 0 ? std::make_error_code(std::errc::interrupted) : std::error_code();
  };
  EXPECT_EQ(client.read_file("file"), "contents");
}

TEST_F(StorageClientTest, SyncExistingFileMakesUnsyncedDataDurable) {
  client.open_file("file", rh::OpenMode::create).write_bytes(0, "contents");
  client.sync_directory(".");
  EXPECT_EQ(client.sync_existing_file("file"), 8U);
  file_system.simulate_power_failure(PersistedChanges::none);
  EXPECT_EQ(file_system.read_file("file"), "contents");
}

TEST_F(StorageClientTest, StagingNameIdentifiesTarget) {
  const fs::path staging_path = client.get_staging_path("run/model.bin");
  const std::string staging_name = staging_path.filename().string();
  EXPECT_EQ(staging_path.parent_path(), "run");
  EXPECT_EQ(rh::StorageClient::parse_staging_name(staging_name), "model.bin");
}

TEST_F(StorageClientTest, ParseStagingNameRejectsOtherNames) {
  for (const char* name : {"", "model.bin", "model.bin.partial", ".runhook-checkpoints.lock"})
    EXPECT_EQ(rh::StorageClient::parse_staging_name(name), std::nullopt) << name;
}

TEST_F(StorageClientTest, AcceptsRenameThatSucceededDespiteError) {
  file_system.write_file("target", "new");  // The state after NFS has performed the rename.
  file_system.inject_error("rename", ENOENT);
  EXPECT_NO_THROW(client.publish_file("target"));
}

TEST_F(StorageClientTest, QuarantineTailPreservesRemovedBytes) {
  file_system.write_file("log", "headtail");
  client.quarantine_tail("log", 4, "abandoned");
  file_system.simulate_power_failure(PersistedChanges::none);
  EXPECT_EQ(file_system.read_file("log"), "head");
  EXPECT_EQ(file_system.read_file("log.abandoned"), "tail");
}

/// The parameter is `Storage::in_place`.
class StorageModeTest : public testing::TestWithParam<bool> {
 protected:
  StorageModeTest() { file_system.is_write_once = GetParam(); }

  SimulatedFileSystem file_system;
  rh::StorageClient client{{.in_place = GetParam(), .file_system = &file_system}};
};

TEST_P(StorageModeTest, CanModifyFilesUnlessWriteOnce) {
  EXPECT_EQ(client.can_modify_files(), !GetParam());
}

TEST_P(StorageModeTest, MakeDurablePersistsWrittenData) {
  std::optional<rh::StorageFile> file = client.open_file("file", rh::OpenMode::create);
  file->write_bytes(0, "contents");
  client.make_durable(file);
  EXPECT_EQ(file.has_value(), client.can_modify_files());
  client.sync_directory(".");
  file_system.simulate_power_failure(PersistedChanges::none);
  EXPECT_EQ(file_system.read_file("file"), "contents");
}

TEST_P(StorageModeTest, QuarantineMovesFile) {
  file_system.write_file("file", "contents");
  EXPECT_EQ(client.quarantine_file("file", "damaged"), "file.damaged");
  EXPECT_THAT(file_system.list_paths(), ElementsAre("file.damaged"));
  EXPECT_EQ(file_system.read_file("file.damaged"), "contents");
}

TEST_P(StorageModeTest, QuarantineDoesNotOverwriteExistingFile) {
  file_system.write_file("file.damaged", "first");
  file_system.write_file("file", "second");
  EXPECT_EQ(client.quarantine_file("file", "damaged"), "file.damaged-2");
  EXPECT_EQ(file_system.read_file("file.damaged"), "first");
}

TEST_P(StorageModeTest, QuarantineHidesEventFileFromTensorBoard) {
  file_system.write_file("events.out.tfevents.1.host", "contents");
  EXPECT_THAT(client.quarantine_file("events.out.tfevents.1.host", "abandoned").string(),
              Not(HasSubstr("tfevents")));
}

INSTANTIATE_TEST_SUITE_P(, StorageModeTest, testing::Bool(), [](const auto& param_info) {
  return param_info.param ? "WriteOnce" : "Rename";
});

}  // namespace storage_client_test
