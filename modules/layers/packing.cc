#include "sconce/modules/layers/packing.h"

#include <ATen/ATen.h>

namespace sconce::internal {

namespace {

// Unlike index_select, an embedding has a fast backward pass.
at::Tensor TakeRows(const at::Tensor& x, const at::Tensor& rows) {
  if (!rows.defined()) return x;
  std::vector<std::int64_t> shape = x.sizes().vec();
  shape[1] = rows.numel();
  return at::embedding(x.reshape({x.size(1), -1}), rows).view(shape);
}

}  // namespace

Packing::Packing(const at::Tensor& real, std::int64_t shared)
    : steps_(real.size(1)) {
  const at::Tensor is_real = real.ne(0).cpu();
  indices_ = is_real.flatten().nonzero().squeeze(1).to(real.device());
  const at::Tensor ends = is_real.sum(1).cumsum(0);
  starts_.insert(starts_.end(), ends.const_data_ptr<std::int64_t>(),
                 ends.const_data_ptr<std::int64_t>() + ends.numel());
  all_indices_ = indices_;
  if (shared == 0) return;
  const at::Tensor steps = positions();
  const at::Tensor is_kept = steps.ge(shared) | indices_.lt(steps_);
  shared_rows_ = is_kept.nonzero().squeeze(1);
  unshared_rows_ = at::where(is_kept, is_kept.cumsum(0) - 1, steps);
  indices_ = indices_.index_select(0, shared_rows_);
}

at::Tensor Packing::Unshare(const at::Tensor& x) const {
  return TakeRows(x, unshared_rows_);
}

at::Tensor Packing::Share(const at::Tensor& x) const {
  return TakeRows(x, shared_rows_);
}

at::Tensor Packing::Pack(const at::Tensor& x) const {
  return x.flatten(0, 1).index_select(0, indices_).unsqueeze(0);
}

at::Tensor Packing::Unpack(const at::Tensor& x) const {
  const std::int64_t samples = std::ssize(starts_) - 1;
  std::vector<std::int64_t> shape = x.sizes().slice(1).vec();
  shape[0] = samples * steps_;
  return x.new_zeros(shape)
      .index_copy(0, all_indices_, Unshare(x).squeeze(0))
      .unflatten(0, {samples, steps_});
}

at::Tensor Packing::FirstOf(const at::Tensor& x) const {
  const at::Tensor firsts =
      at::tensor(at::IntArrayRef(starts_).slice(0, starts_.size() - 1))
          .clamp_max(starts_.back() - 1);
  return Unshare(x).squeeze(0).index_select(0, firsts.to(x.device()));
}

}  // namespace sconce::internal
