#ifndef SCONCE_MODULES_PLACEMENT_H_
#define SCONCE_MODULES_PLACEMENT_H_

#include <ATen/core/Tensor.h>

namespace sconce::internal {

// Moves `tensor` to `device`. A floating one becomes `dtype`, and a complex one
// the complex type of that precision. A meta or undefined one stays as it is.
at::Tensor Place(const at::Tensor& tensor, at::Device device,
                 at::ScalarType dtype);

// Moves without casting.
at::Tensor Move(const at::Tensor& tensor, at::Device device);

// Whether a copy may return before it is done. One to the host may not, since
// the host would read it too early, and only CUDA orders the rest for us.
bool CanCopyWithoutBlocking(at::Device from, at::Device to);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_PLACEMENT_H_
