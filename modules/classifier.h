#ifndef SCONCE_MODULES_CLASSIFIER_H_
#define SCONCE_MODULES_CLASSIFIER_H_

#include "sconce/modules/loss/criterion.h"
#include "sconce/modules/model.h"

namespace sconce {

// A model from the batch's "input" to "logits", with cross-entropy against the
// classes in "target" as its loss and "accuracy" as its metric. For multi-label
// data the cross-entropy is binary. `model.loss` can weight and smooth it.
class Classifier : public Model, public internal::WithCriterion {
 public:
  // Returns [samples, classes].
  virtual at::Tensor Logits(const at::Tensor& input) = 0;

  TensorDict forward(const TensorDict& batch) override;
  Loss ComputeLoss(const TensorDict& batch, const TensorDict& outputs) override;
  TensorDict ComputeMetrics(const TensorDict& batch,
                            const TensorDict& outputs) override;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_CLASSIFIER_H_
