#include "sconce/modules/build.h"

#include "sconce/modules/loss/criterion.h"
#include "sconce/modules/tree/module_records.h"
#include "sconce/modules/tree/skip_weights.h"
#include "sconce/modules/weights.h"

namespace sconce::internal {

absl::Status ApplyConfiguredWeights(torch::nn::Module& module,
                                    const std::string& weights) {
  if (weights.empty()) return absl::OkStatus();
  if (ModuleRecords* const records = RecordsOf(&module)) {
    records->weights = weights;
    if (SkipWeights::active()) return absl::OkStatus();
  }
  return WithContext(LoadWeights(module, weights).status(), "weights");
}

absl::Status ApplyConfiguredLoss(torch::nn::Module& model,
                                 const ModelConfig& slot,
                                 const DataSpec& data) {
  const auto apply = [&] {
    if (auto* const owner = dynamic_cast<WithCriterion*>(&model)) {
      owner->criterion().Configure(slot.loss(), data);
    } else {
      TORCH_CHECK(slot.loss().ByteSizeLong() == 0,
                  "is set, but this model computes a loss of its own; only a "
                  "Classifier, a Regressor or a built-in model takes one");
    }
  };
  return WithContext(CatchAsStatus(apply), "loss");
}

}  // namespace sconce::internal
