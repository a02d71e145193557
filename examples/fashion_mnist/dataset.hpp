#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace fashion {

inline constexpr int side = 28;
inline constexpr int pixels = side * side;
inline constexpr int classes = 10;

/// One example to a column, with pixels from 0 to 1.
struct Batch {
  Eigen::MatrixXf images;
  Eigen::VectorXi labels;
};

class Dataset {
 public:
  /// `part` is "train" or "t10k". Throws if a file is missing, cut or not what its name says.
  Dataset(const std::filesystem::path& directory, const std::string& part);

  std::int64_t size() const { return static_cast<std::int64_t>(labels_.size()); }
  Batch gather(std::span<const std::int64_t> indices) const;
  Batch range(std::int64_t first, std::int64_t count) const;

 private:
  std::vector<std::uint8_t> images_;
  std::vector<std::uint8_t> labels_;
};

}  // namespace fashion
