#ifndef SCONCE_MODULES_KERNELS_STEP_BACKWARD_H_
#define SCONCE_MODULES_KERNELS_STEP_BACKWARD_H_

#include <ATen/core/Tensor.h>

namespace sconce::internal::kernels {

// Does what `loss.backward()` does, if the graph is one chain of our own nodes
// without hooks. That needs none of the scheduling of LibTorch's engine, which
// costs a small model more than its arithmetic. For any other graph it returns
// false, having done nothing.
bool TryBackwardAlongChain(const at::Tensor& loss);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_STEP_BACKWARD_H_
