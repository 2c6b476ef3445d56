// Attention without dropout, and with no mask but the causal one. It replaces
// scaled_dot_product_attention.

#ifndef SCONCE_MODULES_KERNELS_ATTENTION_H_
#define SCONCE_MODULES_KERNELS_ATTENTION_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>

namespace sconce::internal::kernels {

// `joined` is [samples, length, 3 * width], with queries, keys and values side
// by side, so their gradients need no joining. The result is [samples, length,
// width], or nullopt if the kernels are off or do not take these arguments.
std::optional<at::Tensor> JoinedAttention(const at::Tensor& joined,
                                          std::int64_t head_width, bool causal,
                                          std::optional<double> scale);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_ATTENTION_H_
