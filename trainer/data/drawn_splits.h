// The two halves of SplitDataset, for data that must know its training samples
// before it can encode any, or that brings held-out sets of its own.

#ifndef SCONCE_TRAINER_DATA_DRAWN_SPLITS_H_
#define SCONCE_TRAINER_DATA_DRAWN_SPLITS_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/data_splits.h"
#include "sconce/trainer/data/hold_out.h"
#include "sconce/trainer/data/sample_identities.h"
#include "sconce/trainer/data/split_plan.h"

namespace sconce::internal {

// Which held-out sets the data brings. Whoever made a validation set meant all
// of the other samples for training.
struct OwnSplits {
  bool val = false;
  bool test = false;
};

// The positions of each split's samples, ascending.
struct DrawnSplits {
  at::Tensor train;
  at::Tensor val;
  at::Tensor test;
  // False if the plan turns validation off.
  bool validates = true;
};

// Returns how many of `size` samples the plan holds out.
absl::StatusOr<HeldOutSizes> SizesFor(const SplitPlan& plan, std::int64_t size,
                                      OwnSplits own);

// Splits `size` samples, and adds them to the plan's record.
absl::StatusOr<DrawnSplits> DrawSplits(const SplitPlan& plan, std::int64_t size,
                                       SampleIdentities identities,
                                       OwnSplits own = {});

// Takes the drawn samples from `given.train`, which holds `content`. The other
// sets in `given` are kept whole.
DataSplits TakeSplits(const DrawnSplits& drawn, const DataSplits& given,
                      const DataContent& content);

// The samples of `source` at `indices`, or all if that is undefined. A run
// knows them by `content`. Null if there are none.
std::shared_ptr<Dataset> SubsetOf(std::shared_ptr<Dataset> source,
                                  DataContent content, at::Tensor indices = {});

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_DRAWN_SPLITS_H_
