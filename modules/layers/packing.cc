#include "sconce/modules/layers/packing.h"

#include <ATen/ATen.h>

namespace sconce::internal {

Packing::Packing(const at::Tensor& real) : steps_(real.size(1)) {
  const at::Tensor is_real = real.ne(0).cpu();
  indices_ = is_real.flatten().nonzero().squeeze(1).to(real.device());
  const at::Tensor ends = is_real.sum(1).cumsum(0);
  starts_.insert(starts_.end(), ends.const_data_ptr<std::int64_t>(),
                 ends.const_data_ptr<std::int64_t>() + ends.numel());
}

at::Tensor Packing::Pack(const at::Tensor& x) const {
  return x.flatten(0, 1).index_select(0, indices_).unsqueeze(0);
}

at::Tensor Packing::Unpack(const at::Tensor& x) const {
  const std::int64_t samples = std::ssize(starts_) - 1;
  std::vector<std::int64_t> shape = x.sizes().slice(1).vec();
  shape[0] = samples * steps_;
  return x.new_zeros(shape)
      .index_copy(0, indices_, x.squeeze(0))
      .unflatten(0, {samples, steps_});
}

at::Tensor Packing::FirstOf(const at::Tensor& x) const {
  const at::Tensor firsts =
      at::tensor(at::IntArrayRef(starts_).slice(0, starts_.size() - 1))
          .clamp_max(starts_.back() - 1);
  return x.squeeze(0).index_select(0, firsts.to(x.device()));
}

}  // namespace sconce::internal
