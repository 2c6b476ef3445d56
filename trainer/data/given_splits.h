#ifndef SCONCE_TRAINER_DATA_GIVEN_SPLITS_H_
#define SCONCE_TRAINER_DATA_GIVEN_SPLITS_H_

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "sconce/trainer/data/data_module.h"

namespace sconce::internal {

// As SplitDataset, for data that may bring its own `val` and `test`. Whoever
// made a `val` meant all of `train` for training.
inline absl::StatusOr<DataSplits> CompleteSplits(SplitPlan plan,
                                                 const DataSplits& given) {
  if (given.val == nullptr) return SplitDataset(plan, given.train, given.test);
  const bool validates = std::exchange(plan.val_fraction, 0) > 0;
  if (given.test == nullptr)
    plan.test_fraction = plan.test_fraction.value_or(0);
  ABSL_ASSIGN_OR_RETURN(DataSplits splits,
                        SplitDataset(plan, given.train, given.test));
  if (validates) splits.val = given.val;
  return splits;
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_GIVEN_SPLITS_H_
