#ifndef SCONCE_TRAINER_PLAIN_GIVEN_H_
#define SCONCE_TRAINER_PLAIN_GIVEN_H_

#include <filesystem>
#include <memory>
#include <string>

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/data_spec.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/data_splits.h"
#include "sconce/trainer/data/split_plan.h"
#include "sconce/trainer/experiment.h"
#include "sconce/trainer/experiment.pb.h"

namespace sconce::internal {

// While it lives, the slots `given_model` and `given_data` build the parts of
// its experiment, which must outlive it. Errors are thrown.
class GivenExperiment {
 public:
  explicit GivenExperiment(const Experiment& experiment);
  ~GivenExperiment();

  GivenExperiment(const GivenExperiment&) = delete;
  GivenExperiment& operator=(const GivenExperiment&) = delete;

  // Returns a config with those slots, and the experiment's options.
  ExperimentConfig Config(const std::string& name) const;

  // Gives the module the result of a run that had finished, and so built no
  // model.
  void LoadResultOf(const std::filesystem::path& run_dir) const;

  // These are for the slots' factories.
  std::shared_ptr<Model> NewModel() const;
  std::shared_ptr<DataModule> NewData(const SplitPlan& plan) const;

 private:
  const Experiment& experiment_;
  DataSplits samples_;
  DataSpec spec_;
  // The trainer builds a model again for each trial, and for each run of a
  // sweep. There is only one module, so it goes back to these values.
  TensorDict first_weights_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_PLAIN_GIVEN_H_
