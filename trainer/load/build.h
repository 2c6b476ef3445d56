// Builds a run's data and model from its config. Errors are thrown as
// StatusError, and start with the config's field.

#ifndef SCONCE_TRAINER_LOAD_BUILD_H_
#define SCONCE_TRAINER_LOAD_BUILD_H_

#include <memory>

#include "sconce/base/status.h"
#include "sconce/modules/model.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/learner.h"

namespace sconce::internal {

// What a run's data must take over from the past of its weights, as SplitPlan
// describes.
struct DataHistory {
  std::shared_ptr<const FittedData> fitted;
  std::shared_ptr<const FittedData> warm_start;
  SplitHistory split;
};

// Returns null if no `Base` is registered for the component in `slot`.
template <typename Base>
std::shared_ptr<Base> CreateIfRegistered(
    const google::protobuf::Message& slot,
    const typename Registry<Base>::Context& context = {}) {
  const auto created = Registry<Base>::Global().Create(slot, context);
  // The registry's error has the code of a missing file.
  const bool is_unregistered =
      absl::IsNotFound(created.status()) &&
      created.status().message().starts_with("no class of the kind needed");
  return is_unregistered ? nullptr : OrThrow(created);
}

// Each seeds LibTorch's generator first, so neither depends on the other's
// draws.
std::shared_ptr<DataModule> BuildData(const ExperimentConfig& config,
                                      const DataHistory& history = {});
std::shared_ptr<Model> BuildModel(const ExperimentConfig& config,
                                  const DataSpec& spec);

// Fills in all but the steps in an epoch.
LearnerOptions LearnerOptionsOf(const ExperimentConfig& config);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOAD_BUILD_H_
