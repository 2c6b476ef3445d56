#ifndef SCONCE_TRAINER_DISTRIBUTED_SYNC_BATCH_NORM_H_
#define SCONCE_TRAINER_DISTRIBUTED_SYNC_BATCH_NORM_H_

#include <ATen/core/Tensor.h>

#include <memory>
#include <utility>

#include "sconce/modules/kernels/mode.h"
#include "sconce/trainer/distributed/ranks.h"

namespace sconce::internal {

// While it lives, every batch norm that this thread trains takes its statistics
// from all ranks, forward and backward. No module is replaced.
class SyncBatchNorm final : public BatchNormOverride {
 public:
  // `fraction` is as in SizedBatch. Ranks may weight their losses differently:
  // in the backward pass, `*unit` times this rank's gradients must be on one
  // scale with the others'.
  SyncBatchNorm(Ranks& ranks, double fraction,
                std::shared_ptr<const at::Tensor> unit)
      : ranks_(ranks), fraction_(fraction), unit_(std::move(unit)) {}

  at::Tensor Train(const at::Tensor& input, const at::Tensor& weight,
                   const at::Tensor& bias, const at::Tensor& running_mean,
                   const at::Tensor& running_variance, double momentum,
                   double epsilon) const override;

 private:
  // The statistics of the joined batch, in 64 bits.
  struct Moments {
    at::Tensor mean;
    at::Tensor variance;
    at::Tensor count;
  };

  Moments MomentsOf(const at::Tensor& input) const;

  Ranks& ranks_;
  double fraction_;
  std::shared_ptr<const at::Tensor> unit_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_SYNC_BATCH_NORM_H_
