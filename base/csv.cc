#include "sconce/base/csv.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "sconce/base/utf8.h"

namespace sconce::internal {
namespace {

// A spreadsheet that does not split at commas may split at any of these,
// whatever the quotes say.
bool MayStartCell(std::string_view text, std::size_t at) {
  return at == 0 || absl::StrContains(";\t\r\n", text[at - 1]);
}

// Says for each position whether a formula might start there. Spreadsheets skip
// blanks and quotes, and some take the full-width signs too. Apostrophes are
// skipped so that the guards can be told from the text's own.
std::vector<bool> FormulaStarts(std::string_view text) {
  constexpr std::array<std::string_view, 8> kSigns = {"=",  "+",  "-",  "@",
                                                      "＝", "＋", "－", "＠"};
  std::vector<bool> starts(text.size() + 1);
  for (std::size_t i = text.size(); i-- > 0;) {
    starts[i] = absl::StrContains(" \t\r\n\v\f\"'", text[i])
                    ? starts[i + 1]
                    : std::ranges::any_of(kSigns, [&](std::string_view sign) {
                        return text.substr(i).starts_with(sign);
                      });
  }
  // A leading tab or carriage return counts as a sign.
  const std::size_t first = text.find_first_not_of('\'');
  if (first < text.size() && absl::StrContains("\t\r", text[first]))
    starts[0] = true;
  return starts;
}

std::string Guarded(std::string_view text) {
  const std::vector<bool> starts = FormulaStarts(text);
  std::string guarded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (starts[i] && MayStartCell(text, i)) guarded += '\'';
    guarded += text[i];
  }
  return guarded;
}

}  // namespace

std::string CsvCell(std::string_view text) {
  const bool needs_quotes =
      text.empty() || text.find_first_of(",;\"\t\r\n") != std::string::npos;
  if (double number = 0; !needs_quotes && absl::SimpleAtod(text, &number) &&
                         std::isfinite(number)) {
    return std::string(text);
  }
  std::string cell = Guarded(ValidUtf8(text));
  if (!needs_quotes) return cell;
  return absl::StrCat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
}

std::string CsvRow(std::span<const std::string> texts) {
  const auto append = [](std::string* out, const std::string& text) {
    out->append(CsvCell(text));
  };
  return absl::StrJoin(texts, ",", append) + "\n";
}

std::string WithoutFormulaGuards(std::string_view cell) {
  const std::vector<bool> starts = FormulaStarts(cell);
  std::string text;
  for (std::size_t i = 0; i < cell.size(); ++i) {
    if (cell[i] != '\'' || !starts[i] || !MayStartCell(cell, i))
      text += cell[i];
  }
  return text;
}

}  // namespace sconce::internal
