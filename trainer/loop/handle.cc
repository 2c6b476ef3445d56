#include "sconce/trainer/loop/handle.h"

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "sconce/modules/device/autocast.h"
#include "sconce/modules/find.h"
#include "sconce/trainer/device/precision.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/distributed/data_parallel.h"

namespace sconce::internal {

std::vector<ParameterGroup> Handle::groups() {
  return run_.learner->optimizers().GroupsAt(progress().epoch, progress().step);
}

void Handle::SetLearningRates(const std::vector<double>& rates) {
  run_.learner->optimizers().FixRates(rates);
}

void Handle::SetTrainingWeightsAside() {
  if (!run_.training_weights.empty()) return;
  run_.training_weights = StateDict(model());
  run_.training_weights.Transform(
      [](const std::string& /*name*/, const at::Tensor& tensor) {
        return tensor.detach().clone();
      });
}

void Handle::TakeUpTrainingWeights() {
  if (run_.training_weights.empty()) return;
  const at::NoGradGuard no_grad;
  const TensorDict kept = std::exchange(run_.training_weights, {});
  for (const auto& [name, tensor] : StateDict(model())) {
    if (const at::Tensor* const value = kept.Find(name)) tensor.copy_(*value);
  }
}

void Handle::ForwardOneEpoch() {
  const EpochSize& size = run_.feed->epoch();
  TORCH_CHECK(size.samples.has_value(), "the data has no epochs");
  const at::NoGradGuard no_grad;
  const KeepRandomState keep_random_state;
  const LogCapture unlogged(nullptr);
  for (Progress at = {.epoch = progress().epoch}; at.position < *size.samples;
       at.position += size.batch_size) {
    const SizedBatch batch = run_.feed->Window(at, 1).front();
    if (batch.tensors.empty()) continue;
    const Autocast autocast(model().device().type(),
                            ComputeType(run_.config.trainer().precision()));
    const auto forward = [&] { model().forward(batch.tensors); };
    run_.parallel != nullptr ? run_.parallel->Forward(batch, forward)
                             : forward();
  }
  if (run_.parallel != nullptr) run_.parallel->ShareBuffers();
}

}  // namespace sconce::internal
