#ifndef SCONCE_TRAINER_DATA_DATASET_H_
#define SCONCE_TRAINER_DATA_DATASET_H_

#include <cstdint>

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/object.h"

namespace sconce {

struct BatchRequest {
  // The samples wanted: 64-bit integers, on the CPU.
  at::Tensor indices;
  // Augment only when this is set.
  bool training = false;
  // Augmentation should be a function of these two and the sample's index, so
  // that it does not depend on what was drawn before.
  std::uint64_t seed = 0;
  std::int64_t epoch = 0;
};

// Samples that are looked up a whole batch at a time.
class Dataset : public Object {
 public:
  virtual std::int64_t size() const = 0;

  // By custom the names are "input" and "target". The trainer moves the tensors
  // to its device. It may throw.
  virtual TensorDict Gather(const BatchRequest& request) = 0;

  // True lets worker threads gather batches ahead, several at once. Gather must
  // then be thread-safe and a function of its request alone. That pays when it
  // decodes or reads files, and not when it copies rows in memory.
  virtual bool worth_prefetching() const { return false; }
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_DATASET_H_
