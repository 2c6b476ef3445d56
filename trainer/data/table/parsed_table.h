#ifndef SCONCE_TRAINER_DATA_TABLE_PARSED_TABLE_H_
#define SCONCE_TRAINER_DATA_TABLE_PARSED_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "sconce/trainer/data/table/cells.h"
#include "sconce/trainer/data/table/place.h"
#include "sconce/trainer/data/table/request.h"

namespace sconce::internal {

struct Spelling {
  // As Tidy gives it.
  std::string text;
  // As the file has it, if that differs.
  std::string verbatim;
  // Of its first use.
  Place place;
};

// Of a column's cells that are not missing.
struct Summary {
  std::int64_t count = 0;
  double sum = 0;
  float least = std::numeric_limits<float>::infinity();
  float most = -std::numeric_limits<float>::infinity();
  // Those that are 0 or 1.
  std::int64_t binary = 0;
};

struct Column {
  // Whether it has both 0 and 1, and no other number.
  bool is_binary() const {
    return format.kind == ColumnKind::kNumber && format.unit.empty() &&
           format.origin == 0 && summary.binary == summary.count &&
           summary.least < summary.most;
  }

  // Returns the number in a row's cell `index`, which is this column's.
  double ValueIn(const float* row, std::size_t index) const {
    return format.origin + (static_cast<double>(row[index]) +
                            (remainder ? row[*remainder] : 0));
  }

  std::string name;
  CellFormat format;
  // Whether the request gave its kind.
  bool is_declared = false;
  // Whether the file lacks it, as it may one that is not required.
  bool is_absent = false;
  bool is_target = false;
  // A text column's cells are indices of these.
  std::vector<Spelling> spellings;
  // It had too many spellings to keep, and the rest are read as missing.
  bool overflowed = false;
  // Of numbers or dates, less their origin.
  Summary summary;
  // A target with an origin has a second cell, after those of all columns, for
  // what rounding took from the first.
  std::optional<std::size_t> remainder;
};

struct Table {
  // As SelectColumns orders them.
  std::vector<Column> columns;
  // A number or a date, less its column's origin; NaN where it is missing.
  Cells cells;
  char delimiter = ',';
  // The first file's columns, whether they were read or not.
  std::size_t width = 0;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_PARSED_TABLE_H_
