#ifndef SCONCE_TRAINER_DATA_TABLE_LEAKS_H_
#define SCONCE_TRAINER_DATA_TABLE_LEAKS_H_

#include <string>
#include <vector>

#include "sconce/trainer/data/table/fitted_table.pb.h"
#include "sconce/trainer/data/table/parsed_table.h"
#include "sconce/trainer/data/table/statistics.h"

namespace sconce::internal {

// Returns a warning for each input that alone decides a target in a sample of
// the training rows. Such a column has often been made from the target.
std::vector<std::string> FindLeaks(const Table& table,
                                   const FittedTable& fitted,
                                   RowFilter is_training);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_LEAKS_H_
