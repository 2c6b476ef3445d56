#ifndef SCONCE_TRAINER_OPTIM_ACCUMULATED_LOSS_H_
#define SCONCE_TRAINER_OPTIM_ACCUMULATED_LOSS_H_

#include <ATen/ATen.h>

#include <cstddef>

#include "sconce/modules/model.h"
#include "sconce/trainer/sized_batch.h"

namespace sconce::internal {

// Weights the losses of an accumulation group as if its batches were joined.
// The total weight is known only at the end. Meanwhile a guess at it keeps the
// gradients near their final size, for float16's sake.
class AccumulatedLoss {
 public:
  explicit AccumulatedLoss(std::size_t batches) : batches_(batches) {}

  // Returns what to differentiate.
  at::Tensor Add(const Loss& loss, const SizedBatch& batch) {
    const at::Tensor value = loss.value.to(at::kDouble).reshape({});
    at::Tensor weight = WeightOf(loss, batch, value);
    if (batch.fraction != 1) weight = weight * batch.fraction;
    if (!guess_.defined()) {
      guess_ = at::where(weight > 0, weight, 1) * static_cast<double>(batches_);
      sum_ = total_ = at::zeros_like(weight);
    }
    // A mean over nothing is NaN, and must not spoil the others.
    sum_ = sum_ + at::where(weight != 0, value.detach() * weight, 0);
    total_ = total_ + weight;
    return value * (weight / guess_);
  }

  // These are undefined before the first batch.
  const at::Tensor& guess() const { return guess_; }
  const at::Tensor& sum() const { return sum_; }
  const at::Tensor& total() const { return total_; }

 private:
  static at::Tensor WeightOf(const Loss& loss, const SizedBatch& batch,
                             const at::Tensor& like) {
    if (!loss.weight.defined()) return at::full_like(like, batch.samples);
    // Unlike a copy to a GPU, filling does not wait.
    if (loss.weight.is_cpu()) return at::full_like(like, loss.weight.item());
    return loss.weight.detach().to(like).reshape({});
  }

  std::size_t batches_;
  at::Tensor guess_;
  at::Tensor sum_;
  at::Tensor total_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIM_ACCUMULATED_LOSS_H_
