// A libFuzzer target for everything that reads a checkpoint. tests/fuzz/run.sh builds and runs it.

#include <Eigen/Core>
#include <random>
#include <runhook/checkpoint/checkpoint_reader.hpp>
#include <runhook/checkpoint/format/header.hpp>
#include <runhook/checkpoint/listing.hpp>
#include <runhook/checkpoint/warm_start.hpp>
#include <runhook/core/bytes.hpp>

#include "support/simulated_file_system.hpp"

namespace rh = runhook;

namespace {

/// Without this, the header's length and checksum would reject nearly every mutation.
std::string recompute_length_and_checksum(std::string bytes) {
  using namespace rh::detail;
  const std::size_t end = bytes.rfind("}}");
  if (end == std::string::npos || end < header_checksum_offset + checksum_digit_count) return bytes;
  const std::size_t header_size = std::min(bytes.size(), bytes.find_first_not_of(' ', end + 2));
  store_unaligned(bytes.data(), std::uint64_t{header_size - length_field_size});
  if (bytes.find(header_checksum_prefix) == length_field_size)
    bytes.replace(header_checksum_offset, checksum_digit_count,
                  compute_header_checksum(std::string_view(bytes).substr(0, header_size)));
  return bytes;
}

void read_checkpoint(const std::string& bytes) {
  SimulatedFileSystem files;
  files.write_file("file", bytes);
  Eigen::MatrixXd matrix;
  std::vector<float> halves;
  std::int32_t count = 0;
  std::string text;
  std::minstd_rand rng;
  rh::Variables variables;
  variables.track("matrix", matrix);
  variables.track("halves", halves);
  variables.track("count", count);
  variables.track("text", text);
  variables.track("rng", rng);
  variables.track_group(
      "g", [](rh::GroupWriter& /*out*/) {},
      [&](rh::GroupReader& in) {
        for (const std::string& name : in.names()) in.read(name, halves);
      });
  try {
    rh::verify_checkpoint("file", files.get_storage());
    rh::warm_start(variables, {.from = "file", .convert = true}, files.get_storage());
  } catch (const rh::CheckpointError&) {
    return;  // The only exception that invalid bytes may cause.
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer requires this name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  read_checkpoint(bytes);
  read_checkpoint(recompute_length_and_checksum(bytes));
  return 0;
}
