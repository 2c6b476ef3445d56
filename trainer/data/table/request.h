// What to read from a table, and how. TableConfig describes the options.

#ifndef SCONCE_TRAINER_DATA_TABLE_REQUEST_H_
#define SCONCE_TRAINER_DATA_TABLE_REQUEST_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "sconce/trainer/data/table/readings.h"

namespace sconce::internal {

// Stored runs hold these numbers.
enum class ColumnKind { kUnknown = 0, kNumber = 1, kDate = 2, kText = 3 };

// How a column's cells are written.
struct CellFormat {
  ColumnKind kind = ColumnKind::kUnknown;
  // The order of a date's parts or, for the other kinds, the decimal mark.
  int convention = kUnsettled;
  // May stand beside the numbers.
  std::string unit;
  // Whether dates may be a spreadsheet's numbers of days.
  bool serial_days = false;
  // Subtracted before values are rounded to 32 bits, where they lie close
  // together and far from 0, as timestamps do.
  double origin = 0;
};

struct ColumnRequest {
  std::string name;
  // The config field that names it, for messages.
  std::string field;
  // As it was in training. For a first reading, at most the kind is set.
  CellFormat format;
  bool required = true;
  // Rows in which it is missing are left out.
  bool is_target = false;
};

// The file that a model was trained on.
struct TrainedLayout {
  char delimiter = ',';
  std::size_t width = 0;
  std::string target;
};

struct TableRequest {
  std::vector<ColumnRequest> columns;
  // Without it, all other columns are read too, but for those in `drop`.
  std::optional<TrainedLayout> trained;
  std::vector<std::string> drop;

  char delimiter = 0;
  std::string encoding;
  bool header = true;
  int decimal = kUnsettled;
  int date_order = kUnsettled;
  std::vector<std::string> missing;
  bool usual_missing = true;
  bool skip_bad_rows = false;
  // Keeps a row of totals, and makes skip_bad_rows keep the bad rows, with what
  // is unreadable as missing.
  bool keep_every_row = false;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_REQUEST_H_
