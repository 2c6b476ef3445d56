// Works out from its cells what each column holds, and how that is written.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_SURVEY_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_SURVEY_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/read/conventions.h"

namespace sconce::internal {

// Whether a cell of a column of this kind stands for no value. "-" and "none"
// do among numbers, and may well be categories.
bool IsMissing(std::string_view cell, ColumnKind kind,
               const TableRequest& request);

// Whether it is digits with a zero in front, such as "00501".
bool IsPadded(std::string_view cell);

struct ColumnSurvey {
  void Add(std::string_view cell, const Place& place,
           const TableRequest& request);

  Values numbers;
  Values dates;
  Tally words;
  // The first four words that differ.
  absl::flat_hash_set<std::string> first_words;
  // The first unit seen, and the numbers that have it.
  std::string unit;
  std::int64_t with_unit = 0;
  // The numbers that may be dates, as 20240131 may.
  Values compact_dates;
  // The numbers that are digits alone, and those as long as the first of them.
  std::int64_t whole = 0;
  std::int64_t of_one_width = 0;
  std::size_t width = 0;
  bool has_padding = false;
};

struct Formats {
  std::vector<CellFormat> columns;
  std::vector<std::string> warnings;
  // False if more rows might well change them.
  bool is_clear = true;
  // Columns of numbers that a padded cell in a later row would make codes.
  std::vector<std::size_t> possible_codes;
};

// Fails where numbers or dates are ambiguous.
absl::StatusOr<Formats> ChooseFormats(std::span<const ColumnRequest> columns,
                                      std::span<const ColumnSurvey> surveys,
                                      const TableRequest& request,
                                      char delimiter);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_SURVEY_H_
