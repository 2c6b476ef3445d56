// Lets a new run go on from what another run fitted to its table.

#ifndef SCONCE_TRAINER_DATA_TABLE_INHERIT_H_
#define SCONCE_TRAINER_DATA_TABLE_INHERIT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/fit.h"

namespace sconce::internal {

// Keeps `former`'s scaling, and adds the categories and classes that are new.
// `table` has the targets first, and all of `former`'s inputs. A target that
// has nothing in common with the former one is fitted afresh.
absl::StatusOr<Fit> InheritFit(Fit former, const Table& table,
                               RowFilter is_training,
                               const FitOptions& options);

// Adds the column's classes that `fit` lacks, and returns their names.
std::vector<std::string> AddClasses(const Column& column, Fit& fit);

// A name for each value of an encoded row.
std::vector<std::string> EncodedNames(const FittedTable& fitted);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_INHERIT_H_
