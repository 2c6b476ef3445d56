// Writes text into CSV files, so that it stays text in a spreadsheet.

#ifndef SCONCE_BASE_CSV_H_
#define SCONCE_BASE_CSV_H_

#include <span>
#include <string>
#include <string_view>

namespace sconce::internal {

// Returns `text` as a cell: in UTF-8, in quotes if it needs them, and with an
// apostrophe wherever a spreadsheet might see a formula start. A number stays
// as it is.
std::string CsvCell(std::string_view text);

// Returns such cells, with commas between them and a line feed after them.
std::string CsvRow(std::span<const std::string> texts);

// Takes CsvCell's apostrophes out of a cell that has lost its quotes.
std::string WithoutFormulaGuards(std::string_view cell);

}  // namespace sconce::internal

#endif  // SCONCE_BASE_CSV_H_
