#ifndef SCONCE_MODULES_KERNELS_IMAGE_PADDED_IMAGES_H_
#define SCONCE_MODULES_KERNELS_IMAGE_PADDED_IMAGES_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "sconce/modules/kernels/image/geometry.h"
#include "sconce/modules/kernels/image/pooled.h"
#include "sconce/modules/kernels/image/tile.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/scratch.h"

namespace sconce::internal::kernels {

// The layout of a few channels-last images within their padding, which the
// kernels of pooled.h keep in a thread's cache. Offsets count floats.
struct PaddedImages {
  // The pooling windows that are worth a pass over the weights.
  static constexpr std::int64_t kWindows = 64;

  explicit PaddedImages(const Geometry& whole)
      : geometry(whole),
        count(std::max<std::int64_t>(kWindows / WindowsPerImage(whole), 1)),
        line((whole.columns.size + 2 * whole.columns.padding) * whole.inputs),
        image((whole.rows.size + 2 * whole.rows.padding) * line),
        corners{0, whole.inputs, line, line + whole.inputs, 0} {
    for (std::int64_t i = 0; i < count; ++i) {
      for (std::int64_t row = 0; row < whole.rows.outputs() / 2; ++row) {
        for (std::int64_t j = 0; j < whole.columns.outputs() / 2; ++j)
          windows.push_back(i * image + 2 * (row * line + j * whole.inputs));
      }
    }
    for (std::int64_t row = 0; row < whole.rows.kernel; ++row) {
      for (std::int64_t j = 0; j < whole.run(); ++j)
        taps.push_back(row * line + j);
    }
  }

  // With room to overrun by a vector.
  float* Zeros(Scratch& scratch) const {
    const std::int64_t size = count * image + 16;
    float* const zeros = scratch.Floats(size);
    std::fill_n(zeros, size, 0.0f);
    return zeros;
  }

  // Where the `i`th image's first pixel is.
  std::int64_t Inside(std::int64_t i) const {
    return i * image + geometry.rows.padding * line +
           geometry.columns.padding * geometry.inputs;
  }

  // Leaves the padding as it is.
  void Fill(Images<const float> input, Range images, float* padded) const {
    const std::int64_t height = geometry.rows.size;
    const std::int64_t width = geometry.columns.size;
    const std::int64_t channels = geometry.inputs;
    for (std::int64_t i = 0; i < images.size(); ++i) {
      const float* const from =
          input.data + (images.begin + i) * height * width * channels;
      float* const to = padded + Inside(i);
      if (input.channels_last) {
        CopyMatrix({from, width * channels}, height, width * channels, to,
                   line);
        continue;
      }
      for (std::int64_t row = 0; row < height; ++row) {
        CopyMatrix({from + row * width, 1, height * width}, width, channels,
                   to + row * line, channels);
      }
    }
  }

  Geometry geometry;
  // How many images it holds at most.
  std::int64_t count;
  std::int64_t line;
  std::int64_t image;
  // A value's offset is the sum of one from each of these: the pooling window,
  // the convolution's pixel within that, and the weight that meets it.
  std::vector<std::int32_t> windows;
  std::array<std::int64_t, kNoCorner + 1> corners;
  std::vector<std::int32_t> taps;
};

// Tasks share the images.
inline int PooledTasks(const Geometry& geometry) {
  return static_cast<int>(std::min<std::int64_t>(
      TasksFor(geometry.multiplications(), kConvolutionPerThread),
      geometry.images));
}

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_IMAGE_PADDED_IMAGES_H_
