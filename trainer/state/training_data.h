#ifndef SCONCE_TRAINER_STATE_TRAINING_DATA_H_
#define SCONCE_TRAINER_STATE_TRAINING_DATA_H_

#include <cstdint>
#include <memory>

#include "sconce/modules/model.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/files/file_hasher.h"
#include "sconce/trainer/data/files/fingerprint.h"
#include "sconce/trainer/data/fitted_data.h"
#include "sconce/trainer/data/loader/batch_source.h"
#include "sconce/trainer/distributed/strategy.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/load/run_data.h"
#include "sconce/trainer/options/plan.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/run/samples_file.h"

namespace sconce::internal {

// Owns a run's data, with the batches and the plan that follow from it. Errors
// are thrown.
class TrainingData {
 public:
  TrainingData(LoadedData loaded, const ExperimentConfig& config, int rank);

  DataModule& module() const { return *loaded_.module; }
  const std::shared_ptr<DataModule>& shared_module() const {
    return loaded_.module;
  }
  std::uint64_t val_digest() const { return loaded_.fingerprint.val_digest; }
  const FittedData& fitted() const { return *loaded_.fitted; }
  BatchSource& batches() const { return *batches_; }
  const Plan& plan() const { return *plan_; }
  RunSamples samples() const { return {fingerprint(), loaded_.split}; }

  // It covers the data's files as far as they have been hashed.
  DataFingerprint fingerprint() const;
  // Hashes the rest of large files while the run trains.
  void StartHashing();

  // Before the first step of every nth epoch, builds the data again, with the
  // preprocessing and the splits that it had, and returns true.
  bool ReloadIfDue(const ExperimentConfig& config, const Progress& progress,
                   Strategy& strategy, Model& model);

 private:
  void MakePlan(const ExperimentConfig& config, int rank);

  LoadedData loaded_;
  std::unique_ptr<BatchSource> batches_;
  std::unique_ptr<Plan> plan_;
  std::unique_ptr<BackgroundHasher> hasher_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STATE_TRAINING_DATA_H_
