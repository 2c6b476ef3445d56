#include "sconce/modules/regressor.h"

namespace sconce {

Regressor::Regressor(const DataSpec& data) {
  criterion().ScaleTargets(*this, data);
}

TensorDict Regressor::forward(const TensorDict& batch) {
  return criterion().Outputs(Standardized(batch.at("input")));
}

Loss Regressor::ComputeLoss(const TensorDict& batch,
                            const TensorDict& outputs) {
  return criterion().RegressionLoss(batch, outputs);
}

}  // namespace sconce
