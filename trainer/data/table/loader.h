// From the files that a config names to data sets.

#ifndef SCONCE_TRAINER_DATA_TABLE_LOADER_H_
#define SCONCE_TRAINER_DATA_TABLE_LOADER_H_

#include <utility>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/data_splits.h"
#include "sconce/trainer/data/fitted_data.h"
#include "sconce/trainer/data/split_plan.h"
#include "sconce/trainer/data/table/fit.h"
#include "sconce/trainer/data/table/table.pb.h"

namespace sconce::internal {

// Where a run's preprocessing holds its FittedTable, as text.
inline constexpr char kFittedTableKey[] = "table";

absl::StatusOr<FittedTable> FittedTableOf(const FittedData& data);

// Reads, splits and fits the files of a run.
absl::StatusOr<std::pair<Fit, DataSplits>> LoadSplits(const TableConfig& config,
                                                      const SplitPlan& plan);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_LOADER_H_
