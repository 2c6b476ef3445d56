#include "sconce/trainer/distributed/strategy.h"

#include <memory>
#include <span>
#include <vector>

#include "sconce/trainer/optim/accumulated_loss.h"
#include "sconce/trainer/optim/gradients.h"

namespace sconce::internal {

const std::shared_ptr<Strategy>& Strategy::SingleProcess() {
  static const auto* const kSingle =
      new std::shared_ptr<Strategy>(std::make_shared<Strategy>());
  return *kSingle;
}

Loss Strategy::Differentiate(Parameters parameters,
                             std::span<const SizedBatch> batches,
                             Passes passes) {
  if (batches.size() == 1) {
    const Loss loss = passes.forward(batches.front().tensors);
    passes.backward(loss.value);
    return Detached(loss);
  }
  AccumulatedLoss loss(batches.size());
  for (const SizedBatch& batch : batches)
    passes.backward(loss.Add(passes.forward(batch.tensors), batch));
  const at::NoGradGuard no_grad;
  const std::vector<at::Tensor> gradients = GradientValues(parameters.list());
  const at::Tensor& total = loss.total();
  if (!gradients.empty())
    at::_foreach_mul_(gradients,
                      at::where(total != 0, loss.guess() / total, 0));
  return {.value = loss.sum() / total, .weight = total};
}

Loss Detached(const Loss& loss) {
  TORCH_CHECK(loss.value.defined() && loss.value.numel() == 1,
              "the loss must be one number");
  return {.value = loss.value.detach(),
          .weight = loss.weight.defined() ? loss.weight.detach() : loss.weight};
}

}  // namespace sconce::internal
