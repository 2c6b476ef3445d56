#ifndef SCONCE_TRAINER_DISTRIBUTED_SYNC_BATCH_NORM_H_
#define SCONCE_TRAINER_DISTRIBUTED_SYNC_BATCH_NORM_H_

#include <ATen/core/Tensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <memory>

#include "sconce/trainer/distributed/ranks.h"

namespace sconce::internal {

// While it lives, every batch norm that this thread trains takes its statistics
// from all ranks, forward and backward. It intercepts aten::batch_norm, so no
// module is replaced.
class SyncBatchNorm {
 public:
  // `fraction` is as in SizedBatch. Ranks may weight their losses differently:
  // in the backward pass, `*unit` times this rank's gradients must be on one
  // scale with the others'.
  SyncBatchNorm(Ranks& ranks, double fraction,
                std::shared_ptr<const at::Tensor> unit);
  ~SyncBatchNorm();

  SyncBatchNorm(const SyncBatchNorm&) = delete;
  SyncBatchNorm& operator=(const SyncBatchNorm&) = delete;

  // The statistics of the joined batch, in 64 bits.
  struct Moments {
    at::Tensor mean;
    at::Tensor variance;
    at::Tensor count;
  };
  Moments MomentsOf(const at::Tensor& input) const;

 private:
  Ranks& ranks_;
  double fraction_;
  std::shared_ptr<const at::Tensor> unit_;
  const SyncBatchNorm* outer_;
  c10::impl::IncludeDispatchKeyGuard intercept_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_SYNC_BATCH_NORM_H_
