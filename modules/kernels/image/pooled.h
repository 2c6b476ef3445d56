// A convolution of stride 1, then 2x2 max pooling and ReLU, on raw memory. The
// convolution's own result is never stored. At least three quarters of its
// gradient are zeros, which the backward pass skips.

#ifndef SCONCE_MODULES_KERNELS_IMAGE_POOLED_H_
#define SCONCE_MODULES_KERNELS_IMAGE_POOLED_H_

#include <cstdint>

#include "sconce/modules/kernels/image/geometry.h"

namespace sconce::internal::kernels {

// Which corner of a pooling window won: 0 to 3, row by row. If ReLU cut it off,
// it is this.
inline constexpr std::uint8_t kNoCorner = 4;

// The corners that are kept for each window: one a channel, and then
// kNoCorner.
inline std::int64_t CornersPerWindow(const Geometry& geometry) {
  return RoundUp(geometry.outputs, 32);
}

inline std::int64_t WindowsPerImage(const Geometry& geometry) {
  return geometry.rows.outputs() / 2 * (geometry.columns.outputs() / 2);
}

// Contiguous images, in either order.
template <typename Float>
struct Images {
  Float* data = nullptr;
  bool channels_last = true;
};

struct PooledForward {
  Images<const float> input;
  const float* weight = nullptr;
  // It may be null.
  const float* bias = nullptr;
  Images<float> result;
  std::uint8_t* corners = nullptr;
};

void ConvolveAndPool(const Geometry& geometry, const PooledForward& operands);

struct PooledBackward {
  Images<const float> gradient;
  const std::uint8_t* corners = nullptr;
  Images<const float> input;
  const float* weight = nullptr;
  // Each is null unless wanted. The input's has its channels last.
  float* input_gradient = nullptr;
  float* weight_gradient = nullptr;
  float* bias_gradient = nullptr;
};

void PooledGradients(const Geometry& geometry, const PooledBackward& operands);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_IMAGE_POOLED_H_
