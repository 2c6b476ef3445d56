#ifndef SCONCE_MODULES_LAYERS_PACKING_H_
#define SCONCE_MODULES_LAYERS_PACKING_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

namespace sconce::internal {

// Lays a batch's real tokens end to end, as one row without padding. On a GPU,
// making one waits for it.
class Packing {
 public:
  // `real` is [samples, steps], with 0 for padding.
  // The first `shared` steps, which must be real and alike in all samples, are
  // kept only for the first.
  explicit Packing(const at::Tensor& real, std::int64_t shared = 0);

  // They turn [samples, steps, ...] into [1, tokens, ...], and back with zeros
  // as padding.
  at::Tensor Pack(const at::Tensor& x) const;
  at::Tensor Unpack(const at::Tensor& x) const;
  // The first gives every sample of what is packed its copy of the shared
  // steps, and the second drops those copies.
  at::Tensor Unshare(const at::Tensor& x) const;
  at::Tensor Share(const at::Tensor& x) const;

  // Takes each sample's first token from what is packed.
  at::Tensor FirstOf(const at::Tensor& x) const;

  // Returns the step at which each token was.
  at::Tensor positions() const { return indices_ % steps_; }
  // They say where each sample's tokens start, and then where the last's end,
  // after Unshare.
  const std::vector<std::int64_t>& starts() const { return starts_; }

 private:
  std::int64_t steps_;
  // These are the places in the batch of the packed tokens, and of all real
  // ones.
  at::Tensor indices_;
  at::Tensor all_indices_;
  // They are the rows that Unshare and Share take, or undefined.
  at::Tensor unshared_rows_;
  at::Tensor shared_rows_;
  std::vector<std::int64_t> starts_ = {0};
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_LAYERS_PACKING_H_
