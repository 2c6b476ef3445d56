#ifndef SCONCE_MODULES_RECOMPUTE_CHUNKED_SUM_H_
#define SCONCE_MODULES_RECOMPUTE_CHUNKED_SUM_H_

#include <ATen/core/Tensor.h>

#include <cstddef>

#include "absl/functional/function_ref.h"

namespace sconce::internal {

// Returns the sum of the scalars `term(0)` to `term(count - 1)`. It takes each
// one's gradients at once, so that it holds the activations of only one. The
// sum has no second derivative.
at::Tensor ChunkedSum(std::size_t count,
                      absl::FunctionRef<at::Tensor(std::size_t)> term);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_RECOMPUTE_CHUNKED_SUM_H_
