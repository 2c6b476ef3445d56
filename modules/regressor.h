#ifndef SCONCE_MODULES_REGRESSOR_H_
#define SCONCE_MODULES_REGRESSOR_H_

#include "sconce/modules/loss/criterion.h"
#include "sconce/modules/model.h"

namespace sconce {

// A model from the batch's "input" to a "prediction" in the units of "target".
// Its loss is the mean squared error of standardised targets, or what
// `model.loss` says. The buffers "target_mean" and "target_deviation" keep the
// scaling with the weights. Predictions have 64 bits if a target's mean is more
// than 1,024 of its standard deviations from 0.
class Regressor : public Model, public internal::WithCriterion {
 public:
  // Throws unless `data` names targets. Without their means and deviations,
  // they are taken as standardised already.
  explicit Regressor(const DataSpec& data);

  // Returns [samples, targets], in deviations from the targets' means.
  virtual at::Tensor Standardized(const at::Tensor& input) = 0;

  TensorDict forward(const TensorDict& batch) override;
  Loss ComputeLoss(const TensorDict& batch, const TensorDict& outputs) override;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_REGRESSOR_H_
