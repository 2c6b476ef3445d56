// The ways of computing a convolution, on raw memory laid out as Geometry says.
// No tensor has 2^31 elements.

#ifndef SCONCE_MODULES_KERNELS_IMAGE_METHOD_H_
#define SCONCE_MODULES_KERNELS_IMAGE_METHOD_H_

#include "sconce/modules/kernels/image/geometry.h"

namespace sconce::internal::kernels {

struct Method {
  // `bias` may be null.
  void (*convolve)(const Geometry& geometry, const float* input,
                   const float* weight, const float* bias, float* result);
  void (*input_gradient)(const Geometry& geometry, const float* gradient,
                         const float* weight, float* result);
  void (*weight_gradient)(const Geometry& geometry, const float* gradient,
                          const float* input, float* result);
};

// It takes any geometry, and multiplies nothing by the padding.
extern const Method kDirect;
void DirectWeightGradient(const Geometry& geometry, const float* gradient,
                          const float* input, float* result);

// It is for kernels of 1 by 1, which make a matrix product over the pixels.
extern const Method kPointwise;

// Each channel has a kernel of its own. The geometry has as many inputs as
// outputs, and weights lie as [channels, rows, columns].
extern const Method kDepthwise;

// It is Winograd's F(4 x 4, 3 x 3), for kernels of 3 by 3 at stride 1. Each
// tile of 4 by 4 pixels takes 36 products of channels in place of 144.
extern const Method kWinograd;
// Whether it applies, and saves more than its transforms cost.
bool WinogradPays(const Geometry& geometry);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_IMAGE_METHOD_H_
