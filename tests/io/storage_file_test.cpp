#include <cerrno>
#include <random>
#include <runhook/core/error.hpp>
#include <runhook/io/storage_client.hpp>
#include <runhook/io/storage_file.hpp>
#include <string>

#include "support/assertions.hpp"
#include "support/simulated_file_system.hpp"

namespace storage_file_test {

class StorageFileTest : public testing::Test {
 protected:
  SimulatedFileSystem file_system;
  rh::StorageClient client{file_system.get_storage()};
  rh::StorageFile file = client.open_file("data.bin", rh::OpenMode::update);
};

TEST_F(StorageFileTest, ContinuesShortTransfers) {
  file_system.max_transfer_bytes = 3;
  file.write_bytes(0, "0123456789");
  EXPECT_EQ(file.read_string(2, 8), "23456789");
}

TEST_F(StorageFileTest, ThrowsIfWriteMakesNoProgress) {
  file_system.max_transfer_bytes = 0;
  EXPECT_THROW(file.write_bytes(0, "x"), rh::IoError);
}

TEST_F(StorageFileTest, RejectsReadPastEnd) {
  file.write_bytes(0, "0123");
  EXPECT_THROW(file.read_string(2, 3), rh::IoError);
}

TEST_F(StorageFileTest, WriteErrorNamesPathWithCause) {
  file_system.inject_error("write", ENOSPC);
  EXPECT_THAT(get_error_message<rh::IoError>([&] { file.write_bytes(0, "x"); }),
              AllOf(HasSubstr("data.bin"), HasSubstr("No space")));
}

TEST_F(StorageFileTest, TruncateReducesSize) {
  file.write_bytes(0, "0123");
  file.truncate_to(1);
  EXPECT_EQ(file.get_size(), 1U);
}

TEST_F(StorageFileTest, CopiesSourceLargerThanChunk) {
  std::mt19937 rng(1);
  std::string contents((2 << 20) + 100, '\0');
  for (char& byte : contents) byte = static_cast<char>(rng());
  file_system.write_file("source", contents);
  rh::StorageFile source = client.open_file("source");
  file.write_bytes(0, "head");
  file.copy_from(source, 10, 4);
  EXPECT_TRUE(file_system.read_file("data.bin") == "head" + contents.substr(10));
}

TEST_F(StorageFileTest, DoesNotRetryInterruptedClose) {
  file_system.inject_error("close", EINTR);
  EXPECT_THROW(file.close_file(), rh::IoError);
}

}  // namespace storage_file_test
