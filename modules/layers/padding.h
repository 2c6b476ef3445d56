#ifndef SCONCE_MODULES_LAYERS_PADDING_H_
#define SCONCE_MODULES_LAYERS_PADDING_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "sconce/base/tensor_dict.h"

namespace sconce::internal {

// Returns [samples, steps], with 0 for padding: the batch's "attention_mask",
// or what its "lengths" say. It is undefined if the batch has neither.
at::Tensor RealSteps(const TensorDict& batch, std::int64_t steps);

// Reorders each sequence so that its padding comes last, wherever it was.
class PaddingLast {
 public:
  // `real` is [samples, steps], with 0 for padding.
  explicit PaddingLast(const at::Tensor& real);

  // Reorders [samples, steps, ...], and makes the padding 0.
  at::Tensor Apply(const at::Tensor& x) const;
  // Puts the steps of [samples, steps, ...] back where they were.
  at::Tensor Undo(const at::Tensor& x) const;
  // Takes each sample's last real step from what Apply has ordered.
  at::Tensor LastOf(const at::Tensor& x) const;

  // [samples, steps] booleans in the new order.
  const at::Tensor& real() const { return real_; }
  const at::Tensor& lengths() const { return lengths_; }

 private:
  at::Tensor samples_;
  at::Tensor order_;
  at::Tensor lengths_;
  at::Tensor real_;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_LAYERS_PADDING_H_
