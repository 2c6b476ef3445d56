#ifndef SCONCE_TRAINER_FEED_H_
#define SCONCE_TRAINER_FEED_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sconce/trainer/data/batches.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/plan.h"
#include "sconce/trainer/sized_batch.h"

namespace sconce::internal {

// A run's training batches under its limits: from one data set, from several
// named ones, or from a stream. Errors are thrown.
class Feed {
 public:
  Feed(std::shared_ptr<DataModule> data, const ExperimentConfig& config);

  // That of the data set which ends the epoch.
  const EpochSize& epoch() const { return epoch_; }

  // The `count` batches that follow `progress`.
  std::vector<SizedBatch> Window(const Progress& progress, std::int64_t count);

 private:
  struct Source {
    // Goes before its tensors' names.
    std::string prefix;
    TrainingBatches batches;
  };

  void AddSource(std::string prefix, Dataset& dataset,
                 const ExperimentConfig& config);
  TensorDict At(std::int64_t epoch, std::int64_t position);

  std::shared_ptr<DataModule> data_;
  std::uint64_t seed_;
  std::vector<Source> sources_;
  EpochSize epoch_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_FEED_H_
