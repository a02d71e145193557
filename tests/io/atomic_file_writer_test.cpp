#include <cerrno>
#include <runhook/core/error.hpp>
#include <runhook/io/atomic_file_writer.hpp>
#include <string>
#include <string_view>
#include <system_error>

#include "support/assertions.hpp"
#include "support/simulated_file_system.hpp"

namespace atomic_file_writer_test {

using PersistedChanges = SimulatedFileSystem::PersistedChanges;

class AtomicFileWriterTest : public testing::Test {
 protected:
  AtomicFileWriterTest() { file_system.write_file("target", "old"); }

  SimulatedFileSystem file_system;
  rh::StorageClient client{file_system.get_storage()};
};

TEST_F(AtomicFileWriterTest, TargetIsUnchangedUntilPublished) {
  rh::AtomicFileWriter writer(client, "target");
  writer.get_file().write_bytes(0, "new");
  writer.finish_writing();
  EXPECT_EQ(file_system.read_file("target"), "old");
  EXPECT_EQ(file_system.read_file(writer.get_staging_path()), "new");
}

TEST_F(AtomicFileWriterTest, PublishReplacesTargetDurably) {
  rh::AtomicFileWriter writer(client, "target");
  writer.get_file().write_bytes(0, "new");
  writer.publish_file();
  file_system.simulate_power_failure(PersistedChanges::none);
  EXPECT_THAT(file_system.list_paths(), ElementsAre("target"));
  EXPECT_EQ(file_system.read_file("target"), "new");
}

TEST_F(AtomicFileWriterTest, DestructorRemovesUnpublishedFile) {
  rh::AtomicFileWriter(client, "target").get_file().write_bytes(0, "new");
  EXPECT_THAT(file_system.list_paths(), ElementsAre("target"));
  EXPECT_EQ(file_system.read_file("target"), "old");
}

TEST_F(AtomicFileWriterTest, ErrorBeforePublishPreservesTarget) {
  for (const char* operation : {"open", "write", "sync", "close", "rename"}) {
    file_system.inject_error(operation, EIO);
    EXPECT_THROW(rh::replace_file(client, "target", "new"), rh::IoError) << operation;
    EXPECT_THAT(file_system.list_paths(), ElementsAre("target")) << operation;
    EXPECT_EQ(file_system.read_file("target"), "old") << operation;
  }
}

TEST_F(AtomicFileWriterTest, DoesNotPublishAfterFailedSync) {
  rh::AtomicFileWriter writer(client, "target");
  writer.get_file().write_bytes(0, "new");
  file_system.inject_error("sync", EIO);
  ASSERT_THROW(writer.publish_file(), rh::IoError);
  file_system.interceptor = {};
  // The failed sync discarded the data, so a second sync would succeed on an empty file.
  EXPECT_THROW(writer.publish_file(), rh::Error);
  EXPECT_EQ(file_system.read_file("target"), "old");
}

TEST_F(AtomicFileWriterTest, PowerFailureAtAnyOperationLeavesCompleteVersion) {
  for (const auto persisted : {PersistedChanges::none, PersistedChanges::entries_and_torn_data,
                               PersistedChanges::removals}) {
    bool is_complete = false;
    for (int fault_index = 0; !is_complete; ++fault_index) {
      file_system.write_file("target", "old");
      int operation_count = 0;
      file_system.interceptor = [&](std::string_view /*operation*/, std::string_view /*path*/) {
        return operation_count++ >= fault_index
                   ? std::make_error_code(std::errc::operation_canceled)
                   : std::error_code();
      };
      try {
        rh::replace_file(client, "target", "replacement");
        is_complete = true;
      } catch (const rh::IoError& error) {
        ASSERT_EQ(error.code(), std::errc::operation_canceled);
      }
      file_system.interceptor = {};
      file_system.simulate_power_failure(persisted);
      const std::string contents = file_system.read_file("target");
      ASSERT_TRUE(contents == "replacement" || (contents == "old" && !is_complete))
          << "operation " << fault_index;
    }
  }
}

TEST_F(AtomicFileWriterTest, WritesTargetDirectlyOnWriteOnceStorage) {
  file_system.is_write_once = true;
  rh::AtomicFileWriter writer(rh::StorageClient(file_system.get_storage()), "object");
  EXPECT_FALSE(writer.can_seek());
  EXPECT_EQ(writer.get_staging_path(), "object");
  writer.get_file().write_bytes(0, "new");
  writer.publish_file();
  file_system.simulate_power_failure(PersistedChanges::none);
  EXPECT_EQ(file_system.read_file("object"), "new");
}

}  // namespace atomic_file_writer_test
