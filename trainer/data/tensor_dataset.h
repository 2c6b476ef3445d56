#ifndef SCONCE_TRAINER_DATA_TENSOR_DATASET_H_
#define SCONCE_TRAINER_DATA_TENSOR_DATASET_H_

#include <cstdint>
#include <functional>

#include "sconce/trainer/data/dataset.h"

namespace sconce {

// Tensors in memory, with a sample in each row.
class TensorDataset : public Dataset {
 public:
  // Finishes a gathered batch, which it owns: scaling, augmentation.
  using Transform = std::function<void(const BatchRequest&, TensorDict& batch)>;

  // Throws unless there are tensors and they have equally many rows.
  explicit TensorDataset(TensorDict tensors, Transform transform = {});

  std::int64_t size() const override;
  TensorDict Gather(const BatchRequest& request) override;

 private:
  TensorDict tensors_;
  Transform transform_;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_TENSOR_DATASET_H_
