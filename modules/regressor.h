#ifndef SCONCE_MODULES_REGRESSOR_H_
#define SCONCE_MODULES_REGRESSOR_H_

#include "sconce/modules/model.h"

namespace sconce {

// A model from the batch's "input" to a "prediction" in the units of "target".
// Its loss is the mean squared error of standardised targets. The buffers
// "target_mean" and "target_deviation" keep the scaling with the weights.
class Regressor : public Model {
 public:
  // Throws unless `data` names targets. Without their means and deviations,
  // they are taken as standardised already.
  explicit Regressor(const DataSpec& data);

  // Returns [samples, targets], in deviations from the targets' means.
  virtual at::Tensor Standardized(const at::Tensor& input) = 0;

  TensorDict forward(const TensorDict& batch) override;
  Loss ComputeLoss(const TensorDict& batch, const TensorDict& outputs) override;

 private:
  at::Tensor mean_;
  at::Tensor deviation_;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_REGRESSOR_H_
