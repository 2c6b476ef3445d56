// A convolution of 1 by 1 at stride 1 is a matrix product over the pixels.

#ifndef SCONCE_MODULES_KERNELS_IMAGE_POINTWISE_H_
#define SCONCE_MODULES_KERNELS_IMAGE_POINTWISE_H_

#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/image/geometry.h"

namespace sconce::internal::kernels::pointwise {

inline bool Applies(const Geometry& geometry) {
  return geometry.depth() == geometry.inputs && geometry.rows.stride == 1 &&
         geometry.columns.stride == 1;
}

// They are as those of convolve.h.
inline void Convolve(const Geometry& geometry, const float* input,
                     const float* weight, const float* bias, float* result) {
  Multiply({.rows = geometry.output_pixels(),
            .columns = geometry.outputs,
            .depth = geometry.inputs,
            .a = {input, geometry.inputs},
            .b = {weight, 1, geometry.inputs},
            .c = result,
            .c_stride = geometry.outputs,
            .bias = bias});
}

inline void InputGradient(const Geometry& geometry, const float* gradient,
                          const float* weight, float* result) {
  Multiply({.rows = geometry.output_pixels(),
            .columns = geometry.inputs,
            .depth = geometry.outputs,
            .a = {gradient, geometry.outputs},
            .b = {weight, geometry.inputs},
            .c = result,
            .c_stride = geometry.inputs});
}

inline void WeightGradient(const Geometry& geometry, const float* gradient,
                           const float* input, float* result) {
  MultiplyDeep({.rows = geometry.outputs,
                .columns = geometry.inputs,
                .depth = geometry.output_pixels(),
                .a = {gradient, 1, geometry.outputs},
                .b = {input, geometry.inputs},
                .c = result,
                .c_stride = geometry.inputs});
}

}  // namespace sconce::internal::kernels::pointwise

#endif  // SCONCE_MODULES_KERNELS_IMAGE_POINTWISE_H_
