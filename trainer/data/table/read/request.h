// What to read from a table, and how. TableConfig describes the options.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_REQUEST_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_REQUEST_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/values/readings.h"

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
  // Whether the first date lacks its century.
  bool has_short_years = false;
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
  // Whether `format` is from training. A warm start's new target is not.
  bool is_fitted = false;
  bool required = true;
  // Rows in which it is missing are left out.
  bool is_target = false;
  // Whether its classes are all numbers, so that other text is none of them.
  bool has_numbered_classes = false;
  // Whether every training row had a value.
  bool was_complete = false;
};

// The file that a model was trained on.
struct TrainedLayout {
  char delimiter = ',';
  std::size_t width = 0;
  std::vector<std::string> targets;
};

// As in TableConfig.
enum class DoubtfulRows : std::uint8_t { kStop, kSkip, kKeep };

// Reads a config's `delimiter`, and gives 0 for none.
absl::StatusOr<char> ParseDelimiter(const std::string& text);

struct TableRequest {
  std::vector<ColumnRequest> columns;
  // Without it, all other columns are read too, but for those in `drop`.
  std::optional<TrainedLayout> trained;
  std::vector<std::string> drop;

  char delimiter = 0;
  std::string encoding;
  bool header = true;
  std::int64_t header_line = 0;
  int decimal = kUnsettled;
  int date_order = kUnsettled;
  std::vector<std::string> missing;
  bool usual_missing = true;
  bool skip_bad_rows = false;
  DoubtfulRows doubtful_rows = DoubtfulRows::kStop;
  std::optional<std::uint64_t> most_unpacked_bytes;
  // For prediction. Keeps the rows of empty cells and, with skip_bad_rows, the
  // bad rows, with what is unreadable as missing.
  bool keep_every_row = false;
  // Gives a run of format version 1 the rows that it was trained on.
  bool is_version_1 = false;

  // Leaves every cell as it is written, with a list or an object as JSON, and
  // takes no row for a total or for a second header.
  bool is_verbatim = false;
  // The cells of a table that needs more go to a file in `cache_folder`.
  std::uint64_t most_bytes_in_memory = UINT64_MAX;
  std::string cache_folder;
  // About how much text a thread parses at a time.
  std::size_t chunk_bytes = 1 << 20;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_REQUEST_H_
