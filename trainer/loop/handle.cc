#include "sconce/trainer/loop/handle.h"

#include "sconce/modules/device/autocast.h"
#include "sconce/modules/find.h"
#include "sconce/modules/logger.h"
#include "sconce/modules/tree/row_changes.h"
#include "sconce/trainer/device/precision.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/distributed/model_shards.h"
#include "sconce/trainer/sized_batch.h"

namespace sconce::internal {

void Handle::SetTrainingWeightsAside() {
  run_.callbacks->SetTrainingWeightsAside(model());
  row_listeners_.clear();
  for (const auto& [path, tensor] : StateDict(model())) {
    if (!IsGrowable(tensor)) continue;
    row_listeners_.push_back(
        AfterRowChange(tensor, [this, name = path](const RowChange& change) {
          const TensorDict& aside = run_.callbacks->training_weights();
          if (aside.contains(name))
            change.ApplyTo(aside.at(name), change.appended);
        }));
  }
}

void Handle::ForwardOneEpoch() {
  const EpochSize& size = run_.data->batches().epoch();
  TORCH_CHECK(size.samples.has_value(), "the data has no epochs");
  const at::NoGradGuard no_grad;
  const KeepRandomState keep_random_state;
  const LogCapture unlogged(nullptr);
  RunPasses(model(), [&] {
    for (Progress at = {.epoch = progress().epoch}; at.position < *size.samples;
         at.position += size.batch_size) {
      const SizedBatch batch = run_.data->batches().Batches(at, 1).front();
      if (batch.tensors.empty()) continue;
      const Autocast autocast(model().device().type(),
                              ComputeType(run_.config.trainer().precision()));
      run_.strategy->Forward(batch, [&] { model().forward(batch.tensors); });
    }
  });
  run_.strategy->BroadcastBuffers(model());
}

}  // namespace sconce::internal
