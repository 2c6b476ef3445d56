#ifndef SCONCE_TRAINER_DATA_IMAGES_IMAGE_H_
#define SCONCE_TRAINER_DATA_IMAGES_IMAGE_H_

#include <cstddef>
#include <cstdint>
#include <memory>

namespace sconce::internal {

// Columns or rows.
struct Extent {
  std::int64_t begin = 0;
  std::int64_t size = 0;

  std::int64_t end() const { return begin + size; }
};

struct Region {
  Extent x;
  Extent y;
};

// Pixels of a byte for each channel, row by row.
class Image {
 public:
  // The pixels are not initialised.
  Image(std::int64_t width, std::int64_t height, int channels)
      : width_(width),
        height_(height),
        channels_(channels),
        stride_(width * channels),
        storage_(std::make_unique_for_overwrite<std::uint8_t[]>(
            stride_ * height + 1)),
        first_(storage_.get()) {}

  std::int64_t width() const { return width_; }
  std::int64_t height() const { return height_; }
  int channels() const { return channels_; }
  // The bytes from one row to the next.
  std::ptrdiff_t stride() const { return stride_; }

  // One more byte follows the last row, so that any pixel of three bytes can be
  // read as four.
  std::uint8_t* row(std::int64_t y) { return first_ + y * stride_; }
  const std::uint8_t* row(std::int64_t y) const { return first_ + y * stride_; }

  // Copies nothing.
  void Crop(const Region& region) {
    first_ = row(region.y.begin) + region.x.begin * channels_;
    width_ = region.x.size;
    height_ = region.y.size;
  }

 private:
  std::int64_t width_;
  std::int64_t height_;
  int channels_;
  std::ptrdiff_t stride_;
  std::unique_ptr<std::uint8_t[]> storage_;
  std::uint8_t* first_;
};

struct ImageShape {
  std::int64_t width = 0;
  std::int64_t height = 0;
  bool grey = false;

  Region whole() const { return {{0, width}, {0, height}}; }
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_IMAGE_H_
