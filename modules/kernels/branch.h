// The residual branches of a transformer that normalises first, each as one
// operation: x + narrow(inner(widen(norm(x)))). Activation, bias and residual
// are applied while the products' results are in the cache.

#ifndef SCONCE_MODULES_KERNELS_BRANCH_H_
#define SCONCE_MODULES_KERNELS_BRANCH_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>

#include "sconce/modules/kernels/activations.h"

namespace sconce::internal::kernels {

// Biases may be undefined.
struct Branch {
  // Of the last dimension. Without a weight there is neither a norm nor a
  // residual, which suits a block that has dropout or normalises last.
  struct Norm {
    at::Tensor weight;
    at::Tensor bias;
    double epsilon = 0;
    // False for RMS norm, which has no bias.
    bool centred = true;
  };

  struct Linear {
    at::Tensor weight;
    at::Tensor bias;
    bool outputs_first = true;
  };

  Norm norm;
  Linear widen;
  Linear narrow;
};

// Both return nullopt if the kernels are off or do not take the arguments.
// Under autocast, the two projections have bfloat16 operands, in both passes.
std::optional<at::Tensor> FeedForwardBranch(const at::Tensor& x,
                                            const Branch& branch, Curve curve);

// `x` is [samples, length, width], and `widen` makes queries, keys and values
// side by side.
std::optional<at::Tensor> AttentionBranch(const at::Tensor& x,
                                          const Branch& branch,
                                          std::int64_t head_width, bool causal,
                                          std::optional<double> scale);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_BRANCH_H_
