// The text of metrics.csv.

#ifndef SCONCE_TRAINER_LOGGING_CSV_TABLE_H_
#define SCONCE_TRAINER_LOGGING_CSV_TABLE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sconce::internal {

struct CsvTable {
  // "step", "epoch", and then the metrics' names.
  std::vector<std::string> columns;
  // Views of the text, without line ends. They hold only numbers and commas.
  std::vector<std::string_view> rows;
};

// Leaves out a torn last row. Nothing, if the header is not one of ours.
std::optional<CsvTable> ParseCsvTable(std::string_view text);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_CSV_TABLE_H_
