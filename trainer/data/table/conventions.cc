#include "sconce/trainer/data/table/conventions.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/records.h"
#include "sconce/trainer/data/table/words.h"

namespace sconce::internal {
namespace {

std::string FirstOf(const Tally& cells, const ColumnRequest& column) {
  return absl::StrCat(Quoted(cells.example), " in column ",
                      Quoted(column.name));
}

bool HasComma(const Values& values) {
  return absl::StrContains(values.ambiguous.example, ',');
}

}  // namespace

void Tally::Add(std::string_view cell, std::int64_t cell_line) {
  if (count++ == 0) {
    example = cell;
    line = cell_line;
  }
  if (distinct.size() < kManyValues && !distinct.contains(cell))
    distinct.emplace(cell);
}

void Range::Add(double value) {
  least = std::min(least, value);
  most = std::max(most, value);
}

void Values::Add(std::string_view cell, std::int64_t cell_line,
                 const Readings& readings) {
  constexpr std::int64_t kFirstFew = 16;
  Tally::Add(cell, cell_line);
  if (count <= kFirstFew) Range::Add(*AnyOf(readings));
  const bool is_ambiguous = !Pick(readings, kUnsettled);
  if (is_ambiguous) ambiguous.Add(cell, cell_line);
  for (std::size_t i = 0; i < readings.size(); ++i) {
    if (readings[i]) {
      if (is_ambiguous) ambiguous_ranges[i].Add(*readings[i]);
    } else if (unreadable[i].count++ == 0) {
      unreadable[i].example = cell;
      unreadable[i].line = cell_line;
    }
  }
}

ConventionChooser::ConventionChooser(ColumnKind kind,
                                     const TableRequest& request,
                                     char delimiter)
    : of_dates_(kind == ColumnKind::kDate),
      request_(request),
      delimiter_(delimiter) {}

void ConventionChooser::Hear(const ColumnRequest& column,
                             const Values& values) {
  const Evidence own = Weigh(values);
  if (own.convention == kUnsettled) return;
  if (!own.is_thin || own.convention == Likely(column, values))
    heard_.insert(own.convention);
}

absl::StatusOr<int> ConventionChooser::Choose(
    const ColumnRequest& column, const Values& values,
    std::vector<std::string>& warnings) const {
  int chosen = of_dates_ ? request_.date_order : request_.decimal;
  if (chosen == kUnsettled) {
    ABSL_ASSIGN_OR_RETURN(chosen, Detect(column, values, warnings));
  }
  const int trained = column.format.convention;
  if (values.ambiguous.count > 0 && trained != kUnsettled &&
      trained != chosen) {
    constexpr std::array kMarks = {"decimal point", "decimal comma"};
    constexpr std::array kOrders = {"day first", "month first", "year first"};
    warnings.push_back(absl::StrCat(
        "line ", values.ambiguous.line, ": ", FirstOf(values.ambiguous, column),
        " is read with the ", of_dates_ ? kOrders[chosen] : kMarks[chosen],
        ", unlike the training file; if that is wrong, ", Remedy()));
  }
  return chosen;
}

ConventionChooser::Evidence ConventionChooser::Weigh(
    const Values& values) const {
  constexpr std::int64_t kManyCells = 20;
  constexpr double kDaysInMonth = 31;
  std::array<int, 3> ranking = {0, 1, 2};
  std::ranges::stable_sort(ranking, {},
                           [&](int i) { return values.unreadable[i].count; });
  const Tally& deciding = values.unreadable[ranking[1]];
  const std::int64_t lead =
      deciding.count - values.unreadable[ranking[0]].count;
  if (lead == 0) return {};
  const bool is_few = lead <= 2 || lead * 100 <= values.ambiguous.count;
  // A file that ends on the 13th has few days beyond the 12th.
  const Range& range = values.ambiguous_ranges[ranking[0]];
  const bool is_short = of_dates_ && range.most - range.least < kDaysInMonth;
  return {
      .convention = ranking[0],
      .deciding = &deciding,
      .is_few = is_few,
      .is_thin = is_few && values.ambiguous.count >= kManyCells && !is_short};
}

// What holds where no cell shows otherwise.
int ConventionChooser::Presumed(const ColumnRequest& column,
                                const Values& values) const {
  const int trained = column.format.convention;
  if (of_dates_) {
    return std::ranges::count(values.ambiguous.example, '.') >= 2 ? kDayFirst
                                                                  : trained;
  }
  if (trained != kUnsettled && request_.trained &&
      request_.trained->delimiter == delimiter_) {
    return trained;
  }
  return delimiter_ == ',' && !HasComma(values) ? kDecimalPoint : kUnsettled;
}

// What a single cell is enough to confirm.
int ConventionChooser::Likely(const ColumnRequest& column,
                              const Values& values) const {
  const int presumed = Presumed(column, values);
  if (presumed != kUnsettled || of_dates_) return presumed;
  if (delimiter_ == ';') return kDecimalComma;
  return delimiter_ == ',' || !HasComma(values) ? kDecimalPoint : kUnsettled;
}

absl::StatusOr<int> ConventionChooser::Detect(
    const ColumnRequest& column, const Values& values,
    std::vector<std::string>& warnings) const {
  const Tally& cells = values.ambiguous;
  const int agreed = heard_.size() == 1 ? *heard_.begin() : kUnsettled;
  if (const Evidence own = Weigh(values); own.convention != kUnsettled) {
    if (!own.is_few || cells.count == 0 || own.convention == agreed)
      return own.convention;
    return ErrorAt(
        own.deciding->line,
        absl::StrCat(FirstOf(*own.deciding, column),
                     heard_.empty() ? " is too little to go by"
                                    : " is written unlike other columns",
                     ", but would decide how to read ",
                     Counted(cells.count, "cell"), " such as ",
                     Quoted(cells.example), "; correct it, or ", Remedy()));
  }
  if (agreed != kUnsettled) return agreed;
  const int presumed = Presumed(column, values);
  if (presumed != kUnsettled || cells.count == 0) return presumed;
  absl::Status doubt =
      ErrorAt(cells.line,
              absl::StrCat(of_dates_ ? "the date " : "", FirstOf(cells, column),
                           of_dates_ ? " is ambiguous; "
                                     : " may have decimals or thousands; ",
                           Remedy()));
  if (of_dates_ || delimiter_ == ';' || HasComma(values)) return doubt;
  warnings.push_back(
      absl::StrCat(doubt.message(), ". It is read with a decimal point"));
  return kDecimalPoint;
}

std::string ConventionChooser::Remedy() const {
  return of_dates_
             ? "set data.date_order to DAY_FIRST, MONTH_FIRST or YEAR_FIRST"
             : "set data.decimal to POINT or COMMA";
}

}  // namespace sconce::internal
