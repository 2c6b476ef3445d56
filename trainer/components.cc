#include "sconce/trainer/components.h"

#include <utility>

#include "sconce/base/status.h"
#include "sconce/modules/build.h"
#include "sconce/registry/registry.h"

namespace sconce::internal {

std::shared_ptr<DataModule> BuildData(
    const ExperimentConfig& config, std::shared_ptr<const FittedData> fitted) {
  const DataConfig& slot = config.data();
  SplitPlan plan = {
      .seed = slot.has_split_seed() ? slot.split_seed() : config.seed(),
      .val_fraction = slot.val_fraction(),
      .fitted = std::move(fitted)};
  if (slot.has_test_fraction()) plan.test_fraction = slot.test_fraction();
  at::manual_seed(config.seed());
  const auto data = CatchAsStatus(
      [&] { return Registry<DataModule>::Global().Create(slot, plan); });
  OrThrow(WithContext(data.status(), "data"));
  (*data)->Init(at::kCPU, at::kFloat);
  return *data;
}

std::shared_ptr<Model> BuildModel(const ExperimentConfig& config,
                                  const DataSpec& spec) {
  at::manual_seed(config.seed());
  const auto model = BuildModule<Model>(config.model(), spec);
  OrThrow(WithContext(model.status(), "model"));
  (*model)->Init(at::kCPU, at::kFloat);
  return *model;
}

}  // namespace sconce::internal
