#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "commands.hpp"

namespace cli {

/// A buffer for one piece of a tensor.
class Piece {
 public:
  /// Reads up to `piece_length` elements from `first` on, converted to `dtype`.
  rh::TensorView read_as(rh::ModelReader& reader, const rh::ModelTensor& tensor, std::int64_t first,
                         rh::DType dtype) {
    const std::int64_t count = std::min(piece_length, tensor.get_element_count() - first);
    buffer_.resize(std::max(buffer_.size(), static_cast<std::size_t>(count)));
    const rh::MutableTensorView view(reinterpret_cast<char*>(buffer_.data()), dtype, {count});
    reader.read_elements(tensor, first, view);
    return view;
  }

  std::span<const double> read_doubles(rh::ModelReader& reader, const rh::ModelTensor& tensor,
                                       std::int64_t first) {
    const auto count =
        static_cast<std::size_t>(read_as(reader, tensor, first, rh::DType::f64).size());
    return {buffer_.data(), count};
  }

 private:
  std::vector<double> buffer_;
};

inline std::string_view get_bytes(const rh::TensorView& view) {
  return {view.data(), view.size_bytes()};
}

inline std::uint64_t sum_sizes(const std::vector<rh::ModelTensor>& tensors) {
  std::uint64_t size = 0;
  for (const rh::ModelTensor& tensor : tensors) size += tensor.byte_count;
  return size;
}

}  // namespace cli
