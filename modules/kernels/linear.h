// The product of a linear layer. It replaces linear, addmm, mm and matmul.

#ifndef SCONCE_MODULES_KERNELS_LINEAR_H_
#define SCONCE_MODULES_KERNELS_LINEAR_H_

#include <ATen/core/Tensor.h>

#include <optional>

namespace sconce::internal::kernels {

// at::linear, followed by ReLU in the same pass. Nullopt if the kernels are off
// or do not take these arguments. `bias` may be undefined.
std::optional<at::Tensor> LinearRelu(const at::Tensor& x,
                                     const at::Tensor& weight,
                                     const at::Tensor& bias);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_LINEAR_H_
