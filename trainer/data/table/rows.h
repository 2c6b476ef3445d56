#ifndef SCONCE_TRAINER_DATA_TABLE_ROWS_H_
#define SCONCE_TRAINER_DATA_TABLE_ROWS_H_

#include <deque>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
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
  const Record& row() {
    return held_.empty() ? records_.record() : held_.front().record;
  }

  // Whether the row is one of the last, which sum up the others.
  bool is_totals() const { return is_totals_; }

  // Those passed over so far.
  const EmptyRows& empty_rows() { return records_.empty_rows(); }

 private:
  // A row that was read past, to see whether more data follows.
  struct HeldRow {
    std::vector<std::string> cells;
    Record record;
  };

  absl::StatusOr<bool> Read();
  absl::Status HoldSummaries();
  bool IsSummary(const Record& row);
  void CheckShape(Record& row) const;

  RecordReader records_;
  const Layout& layout_;
  std::deque<HeldRow> held_;
  // Whether the reader's own record comes after the held rows.
  bool is_pending_ = false;
  // A label that comes twice is a value.
  absl::flat_hash_set<std::string> labels_;
  bool is_totals_ = false;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_ROWS_H_
