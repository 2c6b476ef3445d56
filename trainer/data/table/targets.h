// Fits a table's targets, which are its first columns.

#ifndef SCONCE_TRAINER_DATA_TABLE_TARGETS_H_
#define SCONCE_TRAINER_DATA_TABLE_TARGETS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "sconce/trainer/data/table/fit.h"

namespace sconce::internal {

std::vector<FittedColumn> TargetsOf(const FittedTable& fitted);

// Fills in the targets of `fit`'s table and spec. One column of text gives
// classes, several of 0 and 1 give labels, and other numbers give quantities.
absl::Status FitTargets(const Table& table,
                        std::span<const ColumnStatistics> statistics,
                        const FitOptions& options, Fit& fit);

// Fails if `matching` would take two common spellings for one class.
absl::Status CheckClassesDiffer(const Column& column,
                                FittedColumn::Matching matching,
                                std::span<const std::int64_t> counts,
                                const FitOptions& options);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_TARGETS_H_
