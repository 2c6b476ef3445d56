#ifndef SCONCE_MODULES_KERNELS_ROTATION_H_
#define SCONCE_MODULES_KERNELS_ROTATION_H_

#include <ATen/core/Tensor.h>

namespace sconce::internal::kernels {

// heads * cosines + (heads with its last dimension's halves swapped) * sines,
// in one pass where the kernels apply. `heads` is [samples, positions, heads,
// width], and the others are [positions, 1, width].
at::Tensor Rotate(const at::Tensor& heads, const at::Tensor& cosines,
                  const at::Tensor& sines);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_ROTATION_H_
