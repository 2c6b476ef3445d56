#ifndef SCONCE_TRAINER_SIZED_BATCH_H_
#define SCONCE_TRAINER_SIZED_BATCH_H_

#include <cstdint>

#include "sconce/base/tensor_dict.h"

namespace sconce {

struct SizedBatch {
  TensorDict tensors;
  // Its weight among other batches, unless its loss has one.
  std::int64_t samples = 1;
  // Among several processes, how much of the batch counts. It is below 1 for
  // samples that are only there to fill it.
  double fraction = 1;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_SIZED_BATCH_H_
