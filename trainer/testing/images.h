// Pictures for tests. Pixels are tensors of height, width and channels.

#ifndef SCONCE_TRAINER_TESTING_IMAGES_H_
#define SCONCE_TRAINER_TESTING_IMAGES_H_

#include <ATen/ATen.h>
#include <png.h>

#include <cstddef>
#include <string>

#include "sconce/trainer/data/images/image.h"

namespace sconce::internal {

inline at::Tensor Noise(int height, int width, int channels) {
  at::manual_seed(height * width);
  return at::randint(256, {height, width, channels}, at::kByte);
}

// Takes bytes or 16-bit integers, of grey or RGB with or without alpha; or
// indices into the pixels of `palette`.
inline std::string Png(const at::Tensor& pixels,
                       const at::Tensor& palette = {}) {
  png_image image = {.version = PNG_IMAGE_VERSION,
                     .width = static_cast<png_uint_32>(pixels.size(1)),
                     .height = static_cast<png_uint_32>(pixels.size(0)),
                     .format = static_cast<png_uint_32>(pixels.size(2) - 1)};
  if (pixels.element_size() == 2) image.format |= PNG_FORMAT_FLAG_LINEAR;
  if (palette.defined()) {
    image.format = PNG_FORMAT_RGB_COLORMAP;
    image.colormap_entries = palette.numel() / 3;
  }
  std::size_t size = 2 * pixels.nbytes() + 2000;
  std::string bytes(size, 0);
  png_image_write_to_memory(&image, bytes.data(), &size, 0,
                            pixels.contiguous().data_ptr(), 0,
                            palette.defined() ? palette.data_ptr() : nullptr);
  return bytes.substr(0, size);
}

inline at::Tensor TensorOf(Image& image) {
  return at::from_blob(image.row(0),
                       {image.height(), image.width(), image.channels()},
                       {image.stride(), image.channels(), 1}, at::kByte)
      .clone();
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_TESTING_IMAGES_H_
