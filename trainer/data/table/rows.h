#ifndef SCONCE_TRAINER_DATA_TABLE_ROWS_H_
#define SCONCE_TRAINER_DATA_TABLE_ROWS_H_

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/layout.h"
#include "sconce/trainer/data/table/records.h"

namespace sconce::internal {

// A table's records below its header. One that does not fit the header has a
// `problem`.
class RowReader {
 public:
  // `layout` must outlive the reader.
  RowReader(ByteSource text, const Layout& layout);

  // False at the end.
  absl::StatusOr<bool> Next();
  const Record& row() { return records_.record(); }

  // Whether the row is the last, and sums up the others.
  bool is_totals() const { return is_totals_; }

 private:
  bool IsTotals(const Record& row);
  void CheckShape(Record& row) const;

  RecordReader records_;
  const Layout& layout_;
  bool total_is_a_value_ = false;
  bool is_totals_ = false;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_ROWS_H_
