#ifndef SCONCE_TRAINER_DATA_TABLE_STATISTICS_H_
#define SCONCE_TRAINER_DATA_TABLE_STATISTICS_H_

#include <cstdint>
#include <limits>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/trainer/data/table/read/read_table.h"

namespace sconce::internal {

// Says whether a row counts. It is asked about the rows in their order.
using RowFilter = absl::FunctionRef<bool(std::int64_t)>;

// Takes about `wanted` of `rows` rows, or all. Steps of the golden ratio spread
// evenly, and follow no period in the rows.
class RowSampler {
 public:
  RowSampler(std::int64_t wanted, std::int64_t rows)
      : last_(wanted >= rows ? UINT64_MAX : UINT64_MAX / rows * wanted) {}

  bool TakesNext() { return (position_ += 0x9e3779b97f4a7c15) <= last_; }

 private:
  std::uint64_t last_;
  std::uint64_t position_ = 0;
};

// Of a column's cells in the training rows.
struct ColumnStatistics {
  std::int64_t missing = 0;
  float least = std::numeric_limits<float>::infinity();
  float most = -std::numeric_limits<float>::infinity();
  // Of a target that holds numbers, in its own units.
  double mean = 0;
  double variance = 0;
  // Of numbers and dates: those in rows spread over the table, sorted.
  std::vector<float> sample;
  // Of text: how often each spelling occurs.
  std::vector<std::int64_t> counts;
};

// One for each column.
std::vector<ColumnStatistics> Measure(const Table& table,
                                      RowFilter is_training);

// The same for all rows, more quickly. It may count no missing cells.
std::vector<ColumnStatistics> MeasureAll(const Table& table);

// Whether a column names its rows, judged by its name and values. `rows` counts
// the whole table's.
bool LooksLikeIdentifier(const Column& column,
                         const ColumnStatistics& statistics, std::int64_t rows);
bool LooksLikeFreeText(const Column& column,
                       const ColumnStatistics& statistics);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_STATISTICS_H_
