#include "sconce/modules/classifier.h"

#include <ATen/ops/cross_entropy_loss.h>

namespace sconce {

TensorDict Classifier::forward(const TensorDict& batch) {
  return {{"logits", Logits(batch.at("input"))}};
}

Loss Classifier::ComputeLoss(const TensorDict& batch,
                             const TensorDict& outputs) {
  return {.value =
              at::cross_entropy_loss(outputs.at("logits"), batch.at("target"))};
}

TensorDict Classifier::ComputeMetrics(const TensorDict& batch,
                                      const TensorDict& outputs) {
  const at::Tensor right =
      outputs.at("logits").argmax(1).eq(batch.at("target"));
  // In 64 bits, so that the accuracy does not depend on the batch size.
  return {{"accuracy", right.mean(at::kDouble)}};
}

}  // namespace sconce
