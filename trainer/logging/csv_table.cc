#include "sconce/trainer/logging/csv_table.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sconce/base/csv.h"

namespace sconce::internal {
namespace {

// Takes the first line off `text`.
std::vector<std::string> TakeHeader(std::string_view& text) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  while (!text.empty()) {
    const char c = text.front();
    text.remove_prefix(1);
    if (c == '"' && !(quoted && absl::ConsumePrefix(&text, "\""))) {
      quoted = !quoted;
    } else if (quoted || !absl::StrContains(",\r\n", c)) {
      cells.back() += c;
    } else if (c == ',') {
      cells.emplace_back();
    } else if (c == '\n') {
      break;
    }
  }
  for (std::string& cell : cells) cell = WithoutFormulaGuards(cell);
  return cells;
}

}  // namespace

std::optional<CsvTable> ParseCsvTable(std::string_view text) {
  absl::ConsumePrefix(&text, "\uFEFF");
  if (!text.starts_with("step,epoch")) return std::nullopt;
  CsvTable table = {.columns = TakeHeader(text),
                    .rows = absl::StrSplit(text, '\n')};
  table.rows.pop_back();
  for (std::string_view& row : table.rows) absl::ConsumeSuffix(&row, "\r");
  return table;
}

}  // namespace sconce::internal
