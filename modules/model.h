#ifndef SCONCE_MODULES_MODEL_H_
#define SCONCE_MODULES_MODEL_H_

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/data_spec.h"
#include "sconce/modules/module.h"

namespace sconce {

struct Loss {
  // One number: a mean over the batch.
  at::Tensor value;
  // How many things it is the mean of, such as tokens. It weights the batch
  // among others. Undefined counts the batch's samples.
  at::Tensor weight;
  // Weights the batch's metrics, if `weight` must not: with class weights, that
  // is their sum, and this is the number of targets.
  at::Tensor count;
  // The plain cross-entropy, for the perplexity, if `value` is something else.
  at::Tensor cross_entropy;
};

// What the trainer trains. Register one with SCONCE_REGISTER(sconce::Model,
// ...), for a config that extends ModelConfig.
class Model : public Module {
 public:
  using Context = DataSpec;

  // Turns a batch into outputs. It should not need the targets.
  virtual TensorDict forward(const TensorDict& batch) = 0;

  virtual Loss ComputeLoss(const TensorDict& batch,
                           const TensorDict& outputs) = 0;

  // Means over the batch, such as "accuracy", for validation and test. They are
  // weighted by the loss's `count`, or else as the loss is.
  virtual TensorDict ComputeMetrics(const TensorDict& /*batch*/,
                                    const TensorDict& /*outputs*/) {
    return {};
  }
};

}  // namespace sconce

#endif  // SCONCE_MODULES_MODEL_H_
