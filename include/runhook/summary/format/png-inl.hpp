#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "runhook/core/crc32c.hpp"
#include "runhook/core/format.hpp"
#include "runhook/summary/format/png.hpp"
#include "runhook/tensor/kernels/convert.hpp"
#include "runhook/tensor/kernels/copy.hpp"

namespace runhook::inline RUNHOOK_ABI::detail::png {

inline void append_big_endian(std::string& output, std::uint64_t value) {
  output += view_bytes(std::byteswap(static_cast<std::uint32_t>(value)));
}

inline void append_chunk(std::string& output, std::string_view type, std::string_view data) {
  using Crc32 = TableCrc<0xEDB88320>;
  append_big_endian(output, data.size());
  output.append(type).append(data);
  append_big_endian(output, Crc32::extend_crc(Crc32::extend_crc(0, type), data));
}

inline std::uint32_t compute_adler32(std::string_view bytes) {
  std::uint64_t low = 1, high = 0;
  for (std::size_t offset = 0; offset < bytes.size();
       offset += 1 << 20, low %= 65521, high %= 65521) {
    for (const char byte : bytes.substr(offset, 1 << 20))
      high += low += static_cast<unsigned char>(byte);
  }
  return static_cast<std::uint32_t>(high << 16 | low);
}

/// A zlib stream of uncompressed blocks.
inline std::string wrap_in_zlib(std::string_view bytes) {
  constexpr std::size_t max_block_size = 0xFFFF;
  std::string output = "\x78\x01";
  output.reserve(bytes.size() + bytes.size() / 8192 + 16);
  for (std::size_t offset = 0; offset < bytes.size(); offset += max_block_size) {
    const std::string_view block = bytes.substr(offset, max_block_size);
    const auto length = static_cast<std::uint32_t>(block.size());
    output += static_cast<char>(offset + block.size() == bytes.size());
    output.append(view_bytes(~length << 16 | length)).append(block);
  }
  append_big_endian(output, compute_adler32(bytes));
  return output;
}

/// Rounds and clamps. A vector operation has no branch, which a noisy image would mispredict.
inline char quantize_sample(double value) {
  SimdVector<double, 16> level{is_nan(value) ? 0 : value + 0.5};
  level = level > 0 ? level : 0;
  level = level < 255 ? level : 255;
  return static_cast<char>(static_cast<int>(level[0]));
}

/// Each row as 8-bit samples, after a zero that selects no filter.
inline std::string encode_scanlines(const TensorView& pixels) {
  const DType dtype = pixels.dtype();
  const auto height = static_cast<std::size_t>(pixels.shape()[0]);
  const std::size_t sample_count = static_cast<std::size_t>(pixels.size()) / height;
  ScratchBuffer buffer;
  char* packed = buffer.reserve_bytes(pixels.size_bytes()).data();
  copy_tensor(pixels, {packed, dtype, pixels.shape()});
  const double scale = is_floating_point(dtype) || dtype == DType::boolean ? 255 : 1;
  std::string scanlines(height * (sample_count + 1), '\0');
  std::vector<double> row(sample_count);
  for (std::size_t y = 0; y < height; ++y) {
    convert_to_doubles(dtype, packed + y * sample_count * size_of(dtype), sample_count, row.data());
    char* output = &scanlines[y * (sample_count + 1) + 1];
    for (const double value : row) *output++ = quantize_sample(value * scale);
  }
  return scanlines;
}

RUNHOOK_INLINE std::string encode_image(const TensorView& pixels) {
  constexpr std::int64_t max_sample_count = std::int64_t{1} << 28;
  const Shape& shape = pixels.shape();
  const std::int64_t channel_count = shape.rank() == 3 ? shape[2] : 1;
  if (shape.rank() < 2 || shape.rank() > 3 || channel_count > 4 || pixels.size() == 0 ||
      pixels.size() > max_sample_count) {
    throw ConfigError(
        format_message("an image is height x width, or height x width x 1 to 4 channels, with 1 to "
                       "2^28 samples, not {}",
                       to_string(shape)));
  }
  constexpr std::array<char, 4> color_types{0, 4, 2, 6};  // Gray, gray and alpha, RGB, RGBA.
  std::string header;
  append_big_endian(header, static_cast<std::uint64_t>(shape[1]));
  append_big_endian(header, static_cast<std::uint64_t>(shape[0]));
  header += {8, color_types[static_cast<std::size_t>(channel_count - 1)], 0, 0, 0};
  std::string output(signature);
  append_chunk(output, "IHDR", header);
  append_chunk(output, "IDAT", wrap_in_zlib(encode_scanlines(pixels)));
  append_chunk(output, "IEND", "");
  return output;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail::png
