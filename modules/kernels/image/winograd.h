// Convolutions of 3 by 3 at stride 1, by Winograd's F(4 x 4, 3 x 3). Each tile
// of 4 by 4 pixels takes 36 products of channels in place of 144.

#ifndef SCONCE_MODULES_KERNELS_IMAGE_WINOGRAD_H_
#define SCONCE_MODULES_KERNELS_IMAGE_WINOGRAD_H_

#include "sconce/modules/kernels/image/geometry.h"

namespace sconce::internal::kernels::winograd {

// Whether it applies, and saves more than its transforms cost.
bool Pays(const Geometry& geometry);

// They are as those of convolve.h.
void Convolve(const Geometry& geometry, const float* input, const float* weight,
              const float* bias, float* result);
void InputGradient(const Geometry& geometry, const float* gradient,
                   const float* weight, float* result);
void WeightGradient(const Geometry& geometry, const float* gradient,
                    const float* input, float* result);

}  // namespace sconce::internal::kernels::winograd

#endif  // SCONCE_MODULES_KERNELS_IMAGE_WINOGRAD_H_
