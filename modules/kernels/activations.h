// Smooth activations. They replace gelu and silu.

#ifndef SCONCE_MODULES_KERNELS_ACTIVATIONS_H_
#define SCONCE_MODULES_KERNELS_ACTIVATIONS_H_

#include <ATen/core/Tensor.h>

namespace sconce::internal::kernels {

// silu(gate) * x for any tensors, in one pass where the kernels apply.
at::Tensor GatedSilu(const at::Tensor& gate, const at::Tensor& x);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_ACTIVATIONS_H_
