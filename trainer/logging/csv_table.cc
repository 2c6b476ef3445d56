#include "sconce/trainer/logging/csv_table.h"

#include <cstddef>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sconce/trainer/data/text/utf8.h"

namespace sconce::internal {
namespace {

// A spreadsheet may split at any of these, whatever the quotes say.
constexpr std::string_view kSeparators = ",;\t\r\n";

bool MayStartCell(std::string_view name, std::size_t i) {
  return i == 0 || absl::StrContains(kSeparators, name[i - 1]);
}

std::string Defused(std::string_view name) {
  std::string safe;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (MayStartCell(name, i)) {
      const std::size_t first = name.find_first_not_of(" \"", i);
      // The apostrophe is among them so that `Restored` is exact.
      if (first != std::string_view::npos &&
          absl::StrContains("=+-@'\t\r", name[first])) {
        safe += '\'';
      }
    }
    safe += name[i];
  }
  return safe;
}

std::string Restored(std::string_view safe) {
  std::string name;
  for (std::size_t i = 0; i < safe.size(); ++i) {
    if (safe[i] != '\'' || !MayStartCell(safe, i)) name += safe[i];
  }
  return name;
}

std::string Quoted(const std::string& cell) {
  if (cell.find_first_of(",;\t\r\n\"") == std::string::npos) return cell;
  return absl::StrCat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
}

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
  for (std::string& cell : cells) cell = Restored(cell);
  return cells;
}

}  // namespace

std::string CsvHeader(const std::vector<std::string>& columns) {
  const auto cell = [](std::string* out, const std::string& name) {
    out->append(Quoted(Defused(ValidUtf8(name))));
  };
  return absl::StrJoin(columns, ",", cell) + "\n";
}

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
