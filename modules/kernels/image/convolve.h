// A convolution and its gradients, on raw memory laid out as Geometry says.
// They read the weight as it is, and multiply nothing by the padding. No tensor
// has 2^31 elements.

#ifndef SCONCE_MODULES_KERNELS_IMAGE_CONVOLVE_H_
#define SCONCE_MODULES_KERNELS_IMAGE_CONVOLVE_H_

#include "sconce/modules/kernels/image/geometry.h"

namespace sconce::internal::kernels {

// `bias` may be null.
void Convolve(const Geometry& geometry, const float* input, const float* weight,
              const float* bias, float* result);

void InputGradient(const Geometry& geometry, const float* gradient,
                   const float* weight, float* result);

void WeightGradient(const Geometry& geometry, const float* gradient,
                    const float* input, float* result);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_IMAGE_CONVOLVE_H_
