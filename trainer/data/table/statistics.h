#ifndef SCONCE_TRAINER_DATA_TABLE_STATISTICS_H_
#define SCONCE_TRAINER_DATA_TABLE_STATISTICS_H_

#include <cstdint>
#include <limits>
#include <vector>

#include "sconce/trainer/data/table/read_table.h"

namespace sconce::internal {

// Of a column's cells in the training rows.
struct ColumnStatistics {
  std::int64_t missing = 0;
  float least = std::numeric_limits<float>::infinity();
  float most = -std::numeric_limits<float>::infinity();
  // Of numbers and dates: those in rows spread over the table, sorted.
  std::vector<float> sample;
  // Of text: how often each spelling occurs.
  std::vector<std::int64_t> counts;
};

// One for each column.
std::vector<ColumnStatistics> Measure(const Table& table,
                                      const std::vector<bool>& is_training);

// Whether a column names its rows, judged by its name and values. `rows` counts
// the whole table's.
bool LooksLikeIdentifier(const Column& column,
                         const ColumnStatistics& statistics, std::int64_t rows);
bool LooksLikeFreeText(const Column& column,
                       const ColumnStatistics& statistics);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_STATISTICS_H_
