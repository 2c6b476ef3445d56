#ifndef SCONCE_TRAINER_DATA_TABLE_READ_PARSED_TABLE_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_PARSED_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sconce/trainer/data/table/read/cells.h"
#include "sconce/trainer/data/table/read/place.h"
#include "sconce/trainer/data/table/read/request.h"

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
  // Says where a row is in the files, as in "part-2.csv: line 5".
  std::string NameOf(std::int64_t row) const {
    const auto after = places.upper_bound(row);
    if (after == places.begin() || std::prev(after)->second.line == 0)
      return absl::StrCat("sample ", row);
    const auto& [first, place] = *std::prev(after);
    return absl::StrCat(Place{place.line + row - first, place.label});
  }

  // As SelectColumns orders them.
  std::vector<Column> columns;
  // A number or a date, less its column's origin; NaN where it is missing.
  Cells cells;
  char delimiter = ',';
  // The first file's columns, whether they were read or not.
  std::size_t width = 0;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
  // Of each row that is not on the line after the one before. From a place
  // with line 0 on, they are too many to keep.
  std::map<std::int64_t, Place> places;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_PARSED_TABLE_H_
