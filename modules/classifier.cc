#include "sconce/modules/classifier.h"

#include <ATen/ops/cross_entropy_loss.h>

namespace sconce {

TensorDict Classifier::forward(const TensorDict& batch) {
  return criterion().Outputs(Logits(batch.at("input")));
}

Loss Classifier::ComputeLoss(const TensorDict& batch,
                             const TensorDict& outputs) {
  if (criterion().regresses())
    return criterion().RegressionLoss(batch, outputs);
  const at::Tensor& logits = outputs.at("logits");
  const at::Tensor& target = batch.at("target");
  if (!criterion().is_plain()) return criterion().ClassLoss(logits, target);
  // One operation, where the general form takes five.
  return {.value = at::cross_entropy_loss(logits, target)};
}

TensorDict Classifier::ComputeMetrics(const TensorDict& batch,
                                      const TensorDict& outputs) {
  if (criterion().regresses()) return {};
  const at::Tensor& logits = outputs.at("logits");
  const at::Tensor& target = batch.at("target");
  if (!criterion().is_plain()) {
    return {{"accuracy", criterion().Accuracy(logits, target)}};
  }
  // In 64 bits, so that the accuracy does not depend on the batch size.
  return {{"accuracy", logits.argmax(1).eq(target).mean(at::kDouble)}};
}

}  // namespace sconce
