#ifndef SCONCE_MODULES_DEVICE_PLACEMENT_H_
#define SCONCE_MODULES_DEVICE_PLACEMENT_H_

#include <ATen/core/Tensor.h>

#include <string_view>

namespace sconce::internal {

// Placing a batch casts its "target" like any other entry. One that had 64 bits
// also stays as it was under this name, for the loss and the metrics.
inline constexpr std::string_view kFloat64Target = "target_float64";

// A second base for a module with a buffer that Init moves but does not cast.
class KeepsFloat64 {
 public:
  virtual ~KeepsFloat64() = default;

  // Returns that buffer, or an undefined tensor if there is none.
  virtual at::Tensor float64_buffer() const = 0;
};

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

#endif  // SCONCE_MODULES_DEVICE_PLACEMENT_H_
