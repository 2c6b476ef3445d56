#ifndef SCONCE_MODULES_KERNELS_IMAGE_GEOMETRY_H_
#define SCONCE_MODULES_KERNELS_IMAGE_GEOMETRY_H_

#include <cstdint>

namespace sconce::internal::kernels {

constexpr std::int64_t PartsOf(std::int64_t count, std::int64_t part) {
  return (count + part - 1) / part;
}

constexpr std::int64_t RoundUp(std::int64_t count, std::int64_t unit) {
  return PartsOf(count, unit) * unit;
}

// How a window slides along an image's height or width.
struct Axis {
  bool IsValid() const {
    return kernel > 0 && stride > 0 && padding >= 0 &&
           size + 2 * padding >= kernel;
  }
  std::int64_t outputs() const {
    return (size + 2 * padding - kernel) / stride + 1;
  }
  // Where an output's window starts; negative in the padding.
  std::int64_t Start(std::int64_t output) const {
    return output * stride - padding;
  }

  std::int64_t size = 0;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
};

// A convolution of channels-last images, whose weight lies in memory as
// [outputs, kernel rows, kernel columns, inputs].
struct Geometry {
  // The weights of one output channel, and those in one row of the kernel.
  std::int64_t depth() const { return rows.kernel * run(); }
  std::int64_t run() const { return columns.kernel * inputs; }

  std::int64_t input_pixels() const {
    return images * rows.size * columns.size;
  }
  std::int64_t output_pixels() const {
    return images * rows.outputs() * columns.outputs();
  }
  std::int64_t multiplications() const {
    return output_pixels() * outputs * depth();
  }

  std::int64_t images = 0;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  Axis rows;
  Axis columns;
};

// What makes a thread worth its while.
inline constexpr std::int64_t kConvolutionPerThread = 524288;

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_IMAGE_GEOMETRY_H_
