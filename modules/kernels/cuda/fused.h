// Fused operations for mixed precision on a CUDA device, where a transformer's
// time outside its matrix multiplications goes to moving memory. Each returns
// nullopt if FastKernels is off, or if it does not take the arguments.

#ifndef SCONCE_MODULES_KERNELS_CUDA_FUSED_H_
#define SCONCE_MODULES_KERNELS_CUDA_FUSED_H_

#include <ATen/core/Tensor.h>

#include <optional>

namespace sconce::internal::kernels {

// at::linear without a bias, for a large number of outputs that is no multiple
// of 8, as GPT-2's vocabulary is. cuBLAS's fast kernels need aligned rows, so
// the result is a view of longer ones.
std::optional<at::Tensor> AlignedLinear(const at::Tensor& x,
                                        const at::Tensor& weight);

// The sum of the cross-entropies of 16-bit `logits`, [rows, classes], in 32
// bits and with no copy of them. A target of -100 is ignored.
std::optional<at::Tensor> CrossEntropySum(const at::Tensor& logits,
                                          const at::Tensor& target);

struct SumAndNorm {
  at::Tensor sum;
  // In autocast's type.
  at::Tensor normed;
};

// Adds a 16-bit branch to the 32-bit residual stream `x`, and normalises the
// sum. `added` and `bias` may be undefined. It has no second derivative.
std::optional<SumAndNorm> AddLayerNorm(const at::Tensor& x,
                                       const at::Tensor& added,
                                       const at::Tensor& weight,
                                       const at::Tensor& bias, double epsilon);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_CUDA_FUSED_H_
