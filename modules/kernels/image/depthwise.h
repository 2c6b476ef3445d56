// Convolutions in which each channel has a kernel of its own. The geometry has
// as many inputs as outputs, and weights lie as [channels, rows, columns].

#ifndef SCONCE_MODULES_KERNELS_IMAGE_DEPTHWISE_H_
#define SCONCE_MODULES_KERNELS_IMAGE_DEPTHWISE_H_

#include "sconce/modules/kernels/image/geometry.h"

namespace sconce::internal::kernels::depthwise {

// They are as those of convolve.h.
void Convolve(const Geometry& geometry, const float* input, const float* weight,
              const float* bias, float* result);
void InputGradient(const Geometry& geometry, const float* gradient,
                   const float* weight, float* result);
void WeightGradient(const Geometry& geometry, const float* gradient,
                    const float* input, float* result);

}  // namespace sconce::internal::kernels::depthwise

#endif  // SCONCE_MODULES_KERNELS_IMAGE_DEPTHWISE_H_
