#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <runhook/core/crc32c.hpp>
#include <string>
#include <string_view>

#include "support/assertions.hpp"
#include "support/reference_crc32c.hpp"

namespace crc32c_test {

/// Calls `check` on random data at 8 alignments, with lengths around each block size of the
/// kernels.
void for_each_input(const std::function<void(std::string_view)>& check) {
  std::mt19937 rng(1);
  std::string bytes(70'000, '\0');
  for (char& byte : bytes) byte = static_cast<char>(rng());
  for (const std::size_t boundary :
       {20U, 1008U, 2016U, 32'640U, 32'768U, 33'648U, 65'280U, 65'536U}) {
    for (std::size_t length = boundary - 20; length < boundary + 20; ++length) {
      for (std::size_t offset = 0; offset < 8; ++offset) {
        check(std::string_view(bytes).substr(offset, length));
        ASSERT_FALSE(testing::Test::HasFailure()) << "length " << length << ", offset " << offset;
      }
    }
  }
}

std::uint32_t compute_portable_crc32c(std::string_view bytes) {
  return rh::detail::PortableCrc32c::extend_crc(0, bytes);
}

TEST(Crc32cTest, MatchesStandardCheckValue) {
  EXPECT_EQ(rh::detail::compute_crc32c("123456789"), 0xE3069283);
}

TEST(Crc32cTest, PortableKernelMatchesReference) {
  for_each_input([](std::string_view bytes) {
    EXPECT_EQ(compute_portable_crc32c(bytes), compute_reference_crc32c(bytes));
  });
}

TEST(Crc32cTest, DispatchedKernelMatchesPortableKernel) {
  for_each_input([](std::string_view bytes) {
    EXPECT_EQ(rh::detail::compute_crc32c(bytes), compute_portable_crc32c(bytes));
  });
}

TEST(Crc32cTest, ExtendsPreviousChecksum) {
  for_each_input([](std::string_view bytes) {
    const std::size_t prefix_size = bytes.size() / 3;
    const std::uint32_t prefix_crc = rh::detail::compute_crc32c(bytes.substr(0, prefix_size));
    EXPECT_EQ(rh::detail::compute_crc32c(bytes.substr(prefix_size), prefix_crc),
              compute_portable_crc32c(bytes));
  });
}

}  // namespace crc32c_test
