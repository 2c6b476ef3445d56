#include "sconce/trainer/data/images/orientation.h"

#include <cstdint>
#include <utility>

namespace sconce::internal {
namespace {

constexpr std::uint64_t kOrientationTag = 0x112;
constexpr std::uint64_t kShortType = 3;
constexpr std::uint64_t kLongType = 4;
constexpr std::uint64_t kEntryBytes = 12;

// 1 to 8, if the block is sound and has one.
std::uint64_t OrientationValue(std::string_view exif) {
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return 0;
  // 0 beyond the end.
  const auto number = [&](std::uint64_t offset, int bytes) {
    std::uint64_t value = 0;
    for (int i = 0; i < bytes && offset + bytes <= exif.size(); ++i) {
      const char byte = exif[offset + (big_endian ? i : bytes - 1 - i)];
      value = value << 8 | static_cast<std::uint8_t>(byte);
    }
    return value;
  };
  const std::uint64_t directory = number(4, 4);
  const std::uint64_t entries = number(directory, 2);
  for (std::uint64_t i = 0; i < entries; ++i) {
    const std::uint64_t entry = directory + 2 + i * kEntryBytes;
    if (entry >= exif.size()) break;
    if (number(entry, 2) != kOrientationTag) continue;
    const std::uint64_t type = number(entry + 2, 2);
    if (type == kShortType) return number(entry + 8, 2);
    if (type == kLongType) return number(entry + 8, 4);
  }
  return 0;
}

}  // namespace

Orientation Orientation::FromExif(std::string_view exif) {
  return FromTag(OrientationValue(exif));
}

Orientation Orientation::FromTag(std::uint64_t value) {
  return {.mirror_x = value == 2 || value == 3 || value == 7 || value == 8,
          .mirror_y = value == 3 || value == 4 || value == 6 || value == 7,
          .transpose = value >= 5 && value <= 8};
}

Region Orientation::Stored(Region upright, const ImageShape& stored) const {
  if (transpose) std::swap(upright.x, upright.y);
  if (mirror_x) upright.x.begin = stored.width - upright.x.end();
  if (mirror_y) upright.y.begin = stored.height - upright.y.end();
  return upright;
}

Image Orientation::Upright(Image stored) const {
  if (*this == Orientation()) return stored;
  const int channels = stored.channels();
  const std::uint8_t* const corner =
      stored.row(mirror_y ? stored.height() - 1 : 0) +
      (mirror_x ? stored.width() - 1 : 0) * channels;
  std::ptrdiff_t right = mirror_x ? -channels : channels;
  std::ptrdiff_t down = mirror_y ? -stored.stride() : stored.stride();
  std::int64_t width = stored.width();
  std::int64_t height = stored.height();
  if (transpose) {
    std::swap(right, down);
    std::swap(width, height);
  }
  Image upright(width, height, channels);
  for (std::int64_t y = 0; y < height; ++y) {
    std::uint8_t* out = upright.row(y);
    for (std::int64_t x = 0; x < width; ++x) {
      const std::uint8_t* const pixel = corner + (y * down + x * right);
      for (int c = 0; c < channels; ++c) *out++ = pixel[c];
    }
  }
  return upright;
}

}  // namespace sconce::internal
