#ifndef SCONCE_TRAINER_DATA_TABLE_LEAKS_H_
#define SCONCE_TRAINER_DATA_TABLE_LEAKS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "sconce/trainer/data/split_plan.h"
#include "sconce/trainer/data/table/fitted_table.pb.h"
#include "sconce/trainer/data/table/read/parsed_table.h"
#include "sconce/trainer/data/table/statistics.h"

namespace sconce::internal {

// Returns a warning for each input that alone decides a target in a sample of
// the training rows. Such a column has often been made from the target.
std::vector<std::string> FindLeaks(const Table& table,
                                   const FittedTable& fitted,
                                   RowFilter is_training);

// Counts the rows of `held_out` whose inputs are those of a training row of
// `table`, or of a row that `former`, which may be null, has as trained on.
std::int64_t CountTrainedRows(const Table& held_out, const Table& table,
                              const FittedTable& fitted, RowFilter is_training,
                              const SplitRecord* former);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_LEAKS_H_
