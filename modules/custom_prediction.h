#ifndef SCONCE_MODULES_CUSTOM_PREDICTION_H_
#define SCONCE_MODULES_CUSTOM_PREDICTION_H_

#include "sconce/base/tensor_dict.h"

namespace sconce {

// A second base for a Model whose predictions are not just its `forward`.
class CustomPrediction {
 public:
  virtual ~CustomPrediction() = default;

  // Returns tensors with a row for each sample. It runs in eval mode, without
  // gradients. Generated text is token ids, named "tokens".
  virtual TensorDict Predict(const TensorDict& batch) = 0;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_CUSTOM_PREDICTION_H_
