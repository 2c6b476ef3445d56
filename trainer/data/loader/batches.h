#ifndef SCONCE_TRAINER_DATA_LOADER_BATCHES_H_
#define SCONCE_TRAINER_DATA_LOADER_BATCHES_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "sconce/trainer/data/data.pb.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/loader/prefetcher.h"

namespace sconce {

// Puts a batch on the device of `data`, in its type. A "target" of 64 bits also
// stays as it is, as "target_float64".
TensorDict Placed(const Object& data, TensorDict batch);

// Gathers a batch, and places it.
TensorDict GatherPlaced(Dataset& dataset, const BatchRequest& request);

// The same for the samples from `begin` on, at most `count`, unaugmented.
TensorDict GatherRange(Dataset& dataset, std::int64_t begin,
                       std::int64_t count);

inline std::int64_t EvalBatchSize(const DataConfig& config) {
  return config.has_eval_batch_size() ? config.eval_batch_size()
                                      : config.batch_size();
}

// Passes the samples from `first` up to `end` to `visit` in that way, a batch
// at a time, with the index of its first sample and their number.
void ForEachBatch(
    Dataset& dataset, std::int64_t first, std::int64_t end,
    const DataConfig& config,
    absl::FunctionRef<void(const TensorDict&, std::int64_t, std::int64_t)>
        visit);

// One process's part of each batch: the `index`th run of `size` samples.
struct BatchShare {
  std::int64_t index = 0;
  std::int64_t size = 0;
  // If a short batch leaves it none, it takes the first process's.
  bool never_empty = false;
  // It takes a single sample twice, since batch norm refuses one.
  bool never_single = false;
  // For the same reason, a single sample comes with those before it, up to
  // this many in all.
  std::int64_t single_fills_to = 1;

  // How many of a batch's `samples` are its own.
  std::int64_t OwnOf(std::int64_t samples) const {
    return std::clamp<std::int64_t>(samples - index * size, 0, size);
  }

  // How many it is given.
  std::int64_t RowsOf(std::int64_t samples) const {
    const std::int64_t rows = OwnOf(samples) == 0 && never_empty
                                  ? std::min(samples, size)
                                  : OwnOf(samples);
    if (rows != 1) return rows;
    return never_single ? 2 : single_fills_to;
  }
};

// Training batches by their place in the run, so that resuming replays none.
class TrainingBatches {
 public:
  // `dataset` must outlive this.
  TrainingBatches(Dataset& dataset, DataConfig config, std::uint64_t seed);

  // Call these before the first batch.
  void LimitTo(std::int64_t batches);
  void TurnOffRandomness();
  void TakeOnly(BatchShare share) { share_ = share; }

  // Fewer than the data set has, if short batches are dropped or under a limit.
  std::int64_t samples_per_epoch() const { return samples_per_epoch_; }
  std::int64_t batches_per_epoch() const {
    return (samples_per_epoch_ + config_.batch_size() - 1) /
           config_.batch_size();
  }

  // `position` counts the samples of the epoch that came before.
  std::int64_t SizeAt(std::int64_t position) const;
  // Empty if the share is.
  TensorDict At(std::int64_t epoch, std::int64_t position);

 private:
  struct Place {
    std::int64_t epoch = -1;
    std::int64_t position = 0;

    bool operator==(const Place&) const = default;
  };

  Place After(Place place) const;
  BatchRequest RequestAt(Place place);

  Dataset& dataset_;
  DataConfig config_;
  std::uint64_t seed_;
  bool augment_ = true;
  BatchShare share_ = {.size = config_.batch_size()};
  std::int64_t size_;
  std::int64_t samples_per_epoch_;
  std::int64_t epoch_of_order_ = -1;
  at::Tensor order_;

  // It holds the batches from `oldest_` up to `ahead_`.
  std::unique_ptr<internal::Prefetcher> prefetcher_;
  Place oldest_;
  Place ahead_;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_LOADER_BATCHES_H_
