#include "sconce/trainer/data/table/read/layout.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/trainer/data/table/read/columns.h"
#include "sconce/trainer/data/table/read/place.h"
#include "sconce/trainer/data/table/read/survey.h"
#include "sconce/trainer/data/table/values/dates.h"
#include "sconce/trainer/data/table/values/numbers.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

using Keys = absl::flat_hash_set<std::string>;

struct HeadRow {
  std::vector<std::string> cells;
  std::int64_t line = 0;
  // Up to the last cell that is not empty.
  std::size_t reach = 0;
};

// Reads the first rows, or those before an error.
absl::Status ReadHead(std::string_view head, char delimiter,
                      std::vector<HeadRow>& rows) {
  RecordReader reader(std::string(head), delimiter);
  while (rows.size() < 200) {
    ABSL_ASSIGN_OR_RETURN(const bool more, reader.Next());
    if (!more) break;
    if (reader.IsBlank()) continue;
    HeadRow& row = rows.emplace_back(HeadRow{.line = reader.record().line});
    for (const std::string_view cell : reader.record().cells) {
      row.cells.push_back(Tidy(cell));
      if (!row.cells.back().empty()) row.reach = row.cells.size();
    }
  }
  return absl::OkStatus();
}

struct Candidate {
  auto score() const {
    return std::tuple(matches, is_full, rows_agree, width > 1);
  }
  std::span<const HeadRow> below() const {
    return std::span(rows).subspan(header + 1);
  }

  char delimiter = 0;
  std::vector<HeadRow> rows;
  std::size_t header = 0;
  std::size_t width = 0;
  std::size_t matches = 0;
  // As wide as the data, which a title is not.
  bool is_full = false;
  bool rows_agree = false;
};

void ChooseHeader(const Keys& wanted, const TableRequest& request,
                  Candidate& best) {
  std::vector<std::size_t> reaches(best.rows.size());
  std::ranges::transform(best.rows, reaches.begin(), &HeadRow::reach);
  std::ranges::sort(reaches);
  const std::size_t usual = reaches[(reaches.size() - 1) / 2];
  for (std::size_t i = 0; i < (request.header ? best.rows.size() : 1); ++i) {
    const HeadRow& row = best.rows[i];
    Keys found;
    for (const std::string& cell : row.cells) {
      if (request.header && wanted.contains(NameKey(cell)))
        found.insert(NameKey(cell));
    }
    const std::size_t named =
        row.cells.size() - std::ranges::count(row.cells, "");
    const bool is_full = row.reach >= usual && named * 2 > usual &&
                         (!found.empty() || named > 1);
    const bool is_given = row.line == request.header_line && !found.empty();
    if (i > 0 && !is_given &&
        std::pair(found.size(), is_full) <=
            std::pair(best.matches, best.is_full))
      continue;
    std::tie(best.header, best.matches, best.is_full) =
        std::tuple(i, found.size(), is_full);
    if (is_given) break;
  }
  const HeadRow& header = best.rows[best.header];
  const std::span<const HeadRow> below = best.below();
  const auto is_like_first = [&](const HeadRow& row) {
    return row.cells.size() == below[0].cells.size() &&
           row.cells.size() >= header.reach && row.reach <= header.cells.size();
  };
  best.width = !below.empty() && std::ranges::all_of(below, is_like_first)
                   ? below[0].cells.size()
                   : header.cells.size();
  best.rows_agree =
      std::ranges::count_if(
          below,
          [&](const HeadRow& row) { return row.cells.size() == best.width; }) *
          10 >=
      std::ssize(below) * 9;
}

bool IsValue(std::string_view cell) {
  return AnyOf(ParseQuantity(cell).readings) || AnyOf(ParseDate(cell));
}

// Whether a row's numbers count from 0, as pandas names columns, or are years.
bool CountsColumns(const HeadRow& row) {
  std::vector<double> numbers;
  for (const std::string& cell : row.cells) {
    const auto number = ParsePlainNumber(cell, kDecimalPoint);
    if (number && !numbers.empty() && *number != numbers.back() + 1)
      return false;
    if (number) numbers.push_back(*number);
  }
  return numbers.size() > 2 &&
         (numbers[0] == 0 || (numbers[0] > 1800 && numbers[0] < 2200));
}

absl::Status CheckHeader(const Candidate& best, const TableRequest& request) {
  const HeadRow& header = best.rows[best.header];
  const std::span<const HeadRow> below = best.below();
  if (below.size() > 1 && std::ranges::all_of(below, [&](const HeadRow& row) {
        return row.cells.size() == best.width + 1;
      })) {
    return ErrorAt(
        header.line,
        "the header has one cell fewer than the rows. If they start with row "
        "names, as from R's write.table, put a delimiter before the header, or "
        "save with row.names=FALSE; otherwise quote cells that hold a "
        "delimiter");
  }
  if (request.trained || header.line == request.header_line)
    return absl::OkStatus();
  for (std::size_t i = 0; i < header.cells.size(); ++i) {
    const std::string& name = header.cells[i];
    if (NameKey(name) != NameKey(request.columns[0].name)) continue;
    const auto repeats_it = [&](const HeadRow& row) {
      return i < row.reach && row.cells[i] == name && row.cells != header.cells;
    };
    if (ParsePlainNumber(name, kDecimalPoint)
            ? CountsColumns(header)
            : std::ranges::count_if(below, repeats_it) * 10 <=
                  std::ssize(below) + 10) {
      continue;
    }
    return ErrorAt(
        header.line,
        absl::StrCat("has the target's name, ", Quoted(name),
                     ", but looks like data. If the file has no header, set "
                     "data.header=false and name columns by number; if this is "
                     "the header, set data.header_line=",
                     header.line));
  }
  return absl::OkStatus();
}

// Passes over a row of units or answers' names directly below the header.
absl::Status SkipSecondHeader(std::span<const HeadRow> below,
                              const TableRequest& request, Layout& layout) {
  if (below.size() < 2 || std::ranges::any_of(below[0].cells, IsValue))
    return absl::OkStatus();
  int units = 0;
  // Those, and the cells that stand alone in a column of a few categories.
  int clues = 0;
  int cells = 0;
  for (std::size_t i = 0; i < below[0].reach; ++i) {
    const std::string& cell = below[0].cells[i];
    if (IsMissing(
            cell,
            request.keep_every_row ? ColumnKind::kNumber : ColumnKind::kText,
            request))
      continue;
    Keys distinct;
    std::size_t values = 0;
    for (const HeadRow& row : below.subspan(1)) {
      if (i >= row.reach) continue;
      distinct.insert(Fold(row.cells[i]));
      values += IsValue(row.cells[i]);
    }
    if (distinct.contains(Fold(cell))) return absl::OkStatus();
    const bool is_unit = values * 2 >= below.size() - 1;
    units += is_unit;
    clues += is_unit || distinct.size() * 4 <= below.size();
    ++cells;
  }
  const bool is_sure = units > 1 && units == cells;
  if (clues < 2 || (!is_sure && request.doubtful_rows == DoubtfulRows::kKeep)) {
    return absl::OkStatus();
  }
  const absl::Status doubt =
      ErrorAt(below[0].line, "looks like a second row of the header");
  if (!is_sure && request.doubtful_rows == DoubtfulRows::kStop) {
    return absl::InvalidArgumentError(absl::StrCat(
        doubt.message(), "; set data.doubtful_rows to SKIP or KEEP"));
  }
  layout.lines_above = below[0].line;
  layout.warnings.push_back(absl::StrCat(doubt.message(), ", and is left out"));
  return absl::OkStatus();
}

Footer FooterNamed(std::string_view label) {
  if (IsOneOf(label, {"total", "totals", "grand total", "subtotal", "sum"}))
    return Footer::kSums;
  return IsOneOf(label, {"average", "averages", "avg", "mean"}) ? Footer::kMeans
                                                                : Footer::kNone;
}

// These count only next to a total: "Max" may be a name.
bool NamesStatistic(std::string_view label) {
  return IsOneOf(label,
                 {"median", "min", "minimum", "max", "maximum", "count", "std",
                  "sd", "stdev", "std dev", "standard deviation", "variance"});
}

}  // namespace

absl::StatusOr<char> ParseDelimiter(const std::string& text) {
  if (text.empty()) return 0;
  if (IsOneOf(text, {"tab", "\\t", "\t"})) return '\t';
  if (IsOneOf(text, {"space"})) return ' ';
  if (text.size() == 1 && text != "\"" && !absl::ascii_iscntrl(text[0]))
    return text[0];
  return absl::InvalidArgumentError(
      "data.delimiter must be \"tab\", \"space\" or one ASCII character other "
      "than a quote");
}

absl::StatusOr<Layout> FindLayout(std::string_view head,
                                  const TableRequest& request) {
  std::string delimiters = ",;\t|";
  if (request.delimiter != 0) {
    // A run's config may describe its training file, and not this one.
    delimiters = request.delimiter + (request.trained ? delimiters : "");
  }
  Keys wanted;
  for (const auto& column : request.columns)
    wanted.insert(NameKey(column.name));
  Candidate best;
  absl::Status error;
  for (const char delimiter : delimiters) {
    Candidate next = {.delimiter = delimiter};
    error.Update(ReadHead(head, delimiter, next.rows));
    if (next.rows.empty()) continue;
    ChooseHeader(wanted, request, next);
    if (best.rows.empty() || next.score() > best.score())
      best = std::move(next);
  }
  if (best.matches == 0 && !best.is_full) ABSL_RETURN_IF_ERROR(error);
  if (best.rows.empty()) return absl::InvalidArgumentError("is empty");
  Layout layout = {.delimiter = best.delimiter, .width = best.width};
  if (!request.header) {
    ABSL_RETURN_IF_ERROR(NumberColumns(request, layout));
    return layout;
  }
  layout.names = best.rows[best.header].cells;
  layout.header_line = layout.lines_above = best.rows[best.header].line;
  if (best.header > 0)
    layout.notes = {absl::StrCat("the header is on line ", layout.header_line)};
  if (best.matches == 0) return layout;
  ABSL_RETURN_IF_ERROR(CheckHeader(best, request));
  if ((!request.is_version_1 || request.keep_every_row) && !request.is_verbatim)
    ABSL_RETURN_IF_ERROR(SkipSecondHeader(best.below(), request, layout));
  return layout;
}

absl::StatusOr<Ending> FindEnding(std::string_view text,
                                  std::int64_t first_line,
                                  const Layout& layout) {
  RecordReader reader(std::string(text), layout.delimiter, first_line);
  const std::vector<std::string_view>& cells = reader.record().cells;
  Ending ending;
  // A label that comes twice is a value.
  Keys labels;
  while (true) {
    ABSL_ASSIGN_OR_RETURN(const bool more, reader.Next());
    if (!more) break;
    if (reader.IsBlank()) continue;
    const auto first =
        std::ranges::find_if_not(cells, &std::string_view::empty);
    const std::string_view label =
        first == cells.end() ? "" : absl::StripSuffix(*first, ":");
    const Footer named = FooterNamed(label);
    const bool is_summary =
        reader.record().line > layout.lines_above &&
        (named != Footer::kNone || NamesStatistic(label)) &&
        labels.insert(absl::AsciiStrToLower(label)).second &&
        std::all_of(first + 1, cells.end(), [](std::string_view cell) {
          return cell.empty() || AnyOf(ParseQuantity(cell).readings);
        });
    // Such as "Source: the census".
    const bool is_note = ending.data_end < ending.rows_end &&
                         layout.width > 1 && !label.empty() &&
                         absl::ascii_isalpha(label[0]) &&
                         cells.size() - std::ranges::count(cells, "") == 1;
    ending.rows_end = reader.offset();
    if (!is_summary && !is_note) ending = {reader.offset(), reader.offset()};
    if (is_summary && ending.footer == Footer::kNone) ending.footer = named;
  }
  if (ending.footer == Footer::kNone) ending.data_end = ending.rows_end;
  return ending;
}

}  // namespace sconce::internal
