#ifndef SCONCE_MODULES_KERNELS_PACKED_ATTENTION_H_
#define SCONCE_MODULES_KERNELS_PACKED_ATTENTION_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace sconce::internal::kernels {

struct PackedAttentionOptions {
  // They say where each sequence starts, and then where the last ends.
  std::vector<std::int64_t> starts;
  bool causal = false;
  double dropout = 0;
  std::optional<double> scale;
};

// Attends within each of the sequences that lie end to end in [1, heads,
// tokens, width]. Keys and values may have fewer heads. It returns nothing
// where the kernels do not apply. Its dropout draws one number from LibTorch's
// generator.
std::optional<at::Tensor> PackedAttention(
    const at::Tensor& q, const at::Tensor& k, const at::Tensor& v,
    const PackedAttentionOptions& options);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_PACKED_ATTENTION_H_
