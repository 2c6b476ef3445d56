#ifndef SCONCE_TRAINER_DATA_BATCHES_H_
#define SCONCE_TRAINER_DATA_BATCHES_H_

#include <cstdint>

#include "sconce/trainer/data/data.pb.h"
#include "sconce/trainer/data/data_module.h"

namespace sconce {

// Gathers a batch, and puts it on the data's device in the data's type.
TensorDict GatherPlaced(Dataset& dataset, const BatchRequest& request);

// The same for the samples from `begin` on, at most `count`, unaugmented.
TensorDict GatherRange(Dataset& dataset, std::int64_t begin,
                       std::int64_t count);

// Training batches by their place in the run, so that resuming replays none.
class TrainingBatches {
 public:
  // `dataset` must outlive this.
  TrainingBatches(Dataset& dataset, const DataConfig& config,
                  std::uint64_t seed);

  // Fewer than the data set has, if short batches are dropped.
  std::int64_t samples_per_epoch() const { return samples_per_epoch_; }
  std::int64_t batches_per_epoch() const {
    return (samples_per_epoch_ + batch_size_ - 1) / batch_size_;
  }

  // `position` counts the samples of the epoch that came before.
  std::int64_t SizeAt(std::int64_t position) const;
  TensorDict At(std::int64_t epoch, std::int64_t position);

 private:
  Dataset& dataset_;
  std::uint64_t seed_;
  bool shuffle_;
  std::int64_t batch_size_;
  std::int64_t size_;
  std::int64_t samples_per_epoch_;
  std::int64_t epoch_of_order_ = -1;
  at::Tensor order_;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_BATCHES_H_
