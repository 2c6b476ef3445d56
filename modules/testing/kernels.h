// Compares a kernel with the ATen operation that it replaces.

#ifndef SCONCE_MODULES_TESTING_KERNELS_H_
#define SCONCE_MODULES_TESTING_KERNELS_H_

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

namespace sconce::internal::kernels {

using Operation = std::function<at::Tensor(const std::vector<at::Tensor>&)>;

struct Comparison {
  // Of the largest error, as a share of the largest value or of 1.
  double tolerance = 3e-6;
  // Whether the graph must have one of our nodes, or none.
  bool replaced = true;
  bool second_derivatives = true;
};

// Expects the result and the gradients of all floating `inputs` to equal ATen's
// in 64 bits, NaN and infinities too, with each instruction set on one thread
// and on three.
void ExpectMatchesAten(const Operation& operation,
                       const std::vector<at::Tensor>& inputs,
                       const Comparison& comparison = {});

// Expects the same error with and without the kernels.
void ExpectAtensError(const std::function<void()>& call);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_TESTING_KERNELS_H_
