#ifndef SCONCE_TRAINER_DEVICE_PRECISION_H_
#define SCONCE_TRAINER_DEVICE_PRECISION_H_

#include <c10/core/ScalarType.h>

#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

// Of batches and buffers, and of parameters other than those held in bfloat16.
inline at::ScalarType StorageType(TrainerConfig::Precision precision) {
  return precision == TrainerConfig::FP64 ? at::kDouble : at::kFloat;
}

// Of products and convolutions, for Autocast.
inline at::ScalarType ComputeType(TrainerConfig::Precision precision) {
  if (precision == TrainerConfig::BF16_MIXED ||
      precision == TrainerConfig::BF16_TRUE)
    return at::kBFloat16;
  if (precision == TrainerConfig::FP16_MIXED) return at::kHalf;
  return StorageType(precision);
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DEVICE_PRECISION_H_
