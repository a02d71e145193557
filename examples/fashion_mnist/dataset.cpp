#include "dataset.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <stdexcept>

namespace fashion {
namespace {

std::runtime_error bad_file(const std::filesystem::path& path, const std::string& fault) {
  return std::runtime_error(
      path.string() + " " + fault +
      ". Install Debian's dataset-fashion-mnist, or pass --data a folder with the four .gz files");
}

std::vector<std::uint8_t> decompress(const std::filesystem::path& path) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.string().c_str(), "rb"),
                                                           gzclose);
  if (!file) throw bad_file(path, "cannot be opened");
  std::vector<std::uint8_t> bytes;
  std::array<std::uint8_t, 1 << 16> chunk{};
  for (int count = 0; (count = gzread(file.get(), chunk.data(), chunk.size())) > 0;) {
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
    if (bytes.size() > 1U << 30) throw bad_file(path, "holds more than 1 GiB");
  }
  int error = Z_OK;
  gzerror(file.get(), &error);
  if (error != Z_OK) throw bad_file(path, "is cut short or damaged");
  return bytes;
}

/// Reads an IDX file of bytes whose items have `rank` - 1 dimensions of `side` each.
std::vector<std::uint8_t> read_idx(const std::filesystem::path& path, std::size_t rank) {
  std::vector<std::uint8_t> bytes = decompress(path);
  const std::size_t header = 4 * (rank + 1);
  const auto word = [&](std::size_t i) {
    return std::accumulate(&bytes[4 * i], &bytes[4 * i] + 4, std::size_t{0},
                           [](std::size_t high, std::uint8_t low) { return high << 8 | low; });
  };
  const bool known = bytes.size() > header && word(0) == 0x800 + rank &&
                     (rank == 1 || (word(2) == side && word(3) == side));
  if (!known) throw bad_file(path, "is not a Fashion-MNIST file");
  if (bytes.size() - header != word(1) * (rank == 1 ? 1 : pixels))
    throw bad_file(path, "is cut short or damaged");
  bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(header));
  return bytes;
}

}  // namespace

Dataset::Dataset(const std::filesystem::path& directory, const std::string& part)
    : images_(read_idx(directory / (part + "-images-idx3-ubyte.gz"), 3)) {
  const std::filesystem::path path = directory / (part + "-labels-idx1-ubyte.gz");
  labels_ = read_idx(path, 1);
  if (images_.size() != labels_.size() * pixels ||
      *std::max_element(labels_.begin(), labels_.end()) >= classes) {
    throw bad_file(path, "does not have one of ten labels for each image");
  }
}

Batch Dataset::gather(std::span<const std::int64_t> indices) const {
  const auto count = static_cast<Eigen::Index>(indices.size());
  const Eigen::Map<const Eigen::MatrixX<std::uint8_t>> all(images_.data(), pixels, size());
  Batch batch{Eigen::MatrixXf(pixels, count), Eigen::VectorXi(count)};
  Eigen::Index column = 0;
  for (const std::int64_t index : indices) {
    batch.images.col(column) = all.col(index).cast<float>() * (1.0F / 255);
    batch.labels(column++) = labels_[static_cast<std::size_t>(index)];
  }
  return batch;
}

Batch Dataset::range(std::int64_t first, std::int64_t count) const {
  std::vector<std::int64_t> indices(static_cast<std::size_t>(count));
  std::iota(indices.begin(), indices.end(), first);
  return gather(indices);
}

}  // namespace fashion
