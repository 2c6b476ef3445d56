#ifndef SCONCE_TRAINER_DATA_LOADER_BATCH_SOURCE_H_
#define SCONCE_TRAINER_DATA_LOADER_BATCH_SOURCE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sconce/checkpoint/state.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/loader/batches.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/options/plan.h"
#include "sconce/trainer/sized_batch.h"

namespace sconce::internal {

// Gives a run's training batches under its limits, by their place in the run:
// from one data set, from several named ones, or from a stream. Errors are
// thrown.
class BatchSource {
 public:
  // It gives the batches of `rank`, among the config's ranks.
  BatchSource(std::shared_ptr<DataModule> data, const ExperimentConfig& config,
              int rank);
  // It gives those of one process alone, whatever the config says.
  BatchSource(std::shared_ptr<DataModule> data, const ExperimentConfig& config);

  // It is that of the data set which ends the epoch, in batches of all ranks
  // joined.
  const EpochSize& epoch() const { return epoch_; }

  // Returns the `count` batches that follow `progress`. At an epoch's end, one
  // may be empty, or count for less than it holds.
  std::vector<SizedBatch> Batches(const Progress& progress, std::int64_t count);

  // Batch norm refuses a single sample, so for a model that has one, an epoch's
  // last batch of one is filled with the samples before it. Call it before the
  // first batch.
  void FitBatchesTo(torch::nn::Module& model);

  // A stream's epoch is a number of batches of all ranks, so its length changes
  // with their number. This offset keeps the stream going on from the same
  // sample.
  std::int64_t stream_offset() const { return stream_offset_; }
  void set_stream_offset(std::int64_t offset) { stream_offset_ = offset; }
  StateRegistry State();

  // Moves the offset, for a run that came to `progress` with each batch split
  // into `former_shares` parts.
  void FollowChangeOfRanks(const Progress& progress,
                           std::int64_t former_shares);

 private:
  struct Source {
    // Goes before its tensors' names.
    std::string prefix;
    TrainingBatches batches;
  };

  BatchSource(std::shared_ptr<DataModule> data, const ExperimentConfig& config,
              std::int64_t shares, BatchShare share);

  void AddSource(std::string prefix, Dataset& dataset,
                 const ExperimentConfig& config);
  BatchShare ShareFor(const std::string& prefix) const;
  // Within the pass that a shorter data set has reached.
  std::int64_t PositionIn(const TrainingBatches& batches,
                          std::int64_t position) const;
  bool OwnsNamedSamples(std::int64_t position) const;
  TensorDict At(std::int64_t epoch, std::int64_t position);

  std::shared_ptr<DataModule> data_;
  std::uint64_t seed_;
  BatchShare share_;
  std::vector<Source> sources_;
  EpochSize epoch_;
  std::int64_t stream_offset_ = 0;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_LOADER_BATCH_SOURCE_H_
