// Works out from its cells what each column holds, and how that is written.

#ifndef SCONCE_TRAINER_DATA_TABLE_SURVEY_H_
#define SCONCE_TRAINER_DATA_TABLE_SURVEY_H_

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/readings.h"
#include "sconce/trainer/data/table/request.h"

namespace sconce::internal {

// Whether a cell of a column of this kind stands for no value. "-" and "none"
// do among numbers, and may well be categories.
bool IsMissing(std::string_view cell, ColumnKind kind,
               const TableRequest& request);

// Cells of one sort.
struct Tally {
  static constexpr std::size_t kManyValues = 21;

  void Add(std::string_view cell, std::int64_t cell_line);

  std::int64_t count = 0;
  // The first.
  std::string example;
  std::int64_t line = 0;
  // It stops growing at kManyValues.
  absl::flat_hash_set<std::string> distinct;
};

// Cells that are numbers, or dates.
struct Values : Tally {
  void Add(std::string_view cell, std::int64_t cell_line,
           const Readings& readings);

  // The convention under which most can be read, if there is just one.
  int Evident() const;

  std::array<std::int64_t, 3> readable = {};
  // Those whose readings differ.
  Tally ambiguous;
  // Of the first few.
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();
};

struct ColumnSurvey {
  void Add(std::string_view cell, std::int64_t line,
           const TableRequest& request);

  Values numbers;
  Values dates;
  Tally words;
  // The first unit seen, and the numbers that have it.
  std::string unit;
  Tally with_unit;
};

struct Formats {
  std::vector<CellFormat> columns;
  std::vector<std::string> warnings;
  // False if more rows might well change them.
  bool is_clear = true;
};

// Fails where numbers or dates are ambiguous.
absl::StatusOr<Formats> ChooseFormats(std::span<const ColumnRequest> columns,
                                      std::span<const ColumnSurvey> surveys,
                                      const TableRequest& request,
                                      char delimiter);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_SURVEY_H_
