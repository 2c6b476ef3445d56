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
  explicit Packing(const at::Tensor& real);

  // They turn [samples, steps, ...] into [1, tokens, ...], and back with zeros
  // as padding.
  at::Tensor Pack(const at::Tensor& x) const;
  at::Tensor Unpack(const at::Tensor& x) const;
  // Takes each sample's first token from what is packed.
  at::Tensor FirstOf(const at::Tensor& x) const;

  // Returns the step at which each token was.
  at::Tensor positions() const { return indices_ % steps_; }
  // They say where each sample's tokens start, and then where the last's end.
  const std::vector<std::int64_t>& starts() const { return starts_; }

 private:
  std::int64_t steps_;
  at::Tensor indices_;
  std::vector<std::int64_t> starts_ = {0};
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_LAYERS_PACKING_H_
