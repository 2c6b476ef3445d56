#include "sconce/modules/layers/padding.h"

#include <ATen/ATen.h>

namespace sconce::internal {

at::Tensor RealSteps(const TensorDict& batch, std::int64_t steps) {
  if (const at::Tensor* const mask = batch.Find("attention_mask")) {
    TORCH_CHECK(mask->dim() == 2 && mask->size(1) == steps,
                "the batch's \"attention_mask\" has the shape ", mask->sizes(),
                ", but the samples have ", steps, " steps");
    return *mask;
  }
  const at::Tensor* const lengths = batch.Find("lengths");
  if (lengths == nullptr) return {};
  TORCH_CHECK(lengths->dim() > 0 && lengths->numel() == lengths->size(0),
              "the batch's \"lengths\" must be one number for each sample, but "
              "they are ",
              lengths->sizes());
  return at::arange(steps, lengths->options()) < lengths->reshape({-1, 1});
}

PaddingLast::PaddingLast(const at::Tensor& real) {
  const at::TensorOptions indices = real.options().dtype(at::kLong);
  samples_ = at::arange(real.size(0), indices);
  order_ = real.eq(0).to(at::kByte).argsort(/*stable=*/true, /*dim=*/1);
  lengths_ = real.ne(0).sum(1);
  real_ = at::arange(real.size(1), indices) < lengths_.unsqueeze(1);
}

at::Tensor PaddingLast::Apply(const at::Tensor& x) const {
  at::Tensor padding = real_.logical_not();
  while (padding.dim() < x.dim()) padding = padding.unsqueeze(-1);
  return x.index({samples_.unsqueeze(1), order_}).masked_fill(padding, 0);
}

at::Tensor PaddingLast::Undo(const at::Tensor& x) const {
  return x.index({samples_.unsqueeze(1), order_.argsort(std::int64_t{1})});
}

at::Tensor PaddingLast::LastOf(const at::Tensor& x) const {
  return x.index({samples_, (lengths_ - 1).clamp_min(0)});
}

}  // namespace sconce::internal
