#include "sconce/trainer/data/table/read/conventions.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

std::string FirstOf(const Tally& cells, const ColumnRequest& column) {
  return absl::StrCat(cells.place, ": ", Quoted(cells.example), " in column ",
                      Quoted(column.name));
}

// What a column's own cells show.
struct Evidence {
  int convention = kUnsettled;
  // The cells that rule out the next best.
  const Tally* deciding = nullptr;
  bool is_few = false;
};

Evidence Weigh(const Values& values) {
  std::array<int, 3> ranking = {0, 1, 2};
  std::ranges::stable_sort(ranking, {},
                           [&](int i) { return values.unreadable[i].count; });
  const Tally& deciding = values.unreadable[ranking[1]];
  const std::int64_t lead =
      deciding.count - values.unreadable[ranking[0]].count;
  if (lead == 0) return {};
  return {ranking[0], &deciding,
          lead <= 2 || lead * 100 <= values.ambiguous.count};
}

}  // namespace

void Tally::Add(std::string_view cell, const Place& at) {
  if (count++ > 0) return;
  example = cell;
  place = at;
}

void Values::Add(std::string_view cell, const Place& at,
                 const Readings& readings) {
  Tally::Add(cell, at);
  if (first.size() < kManyValues) first.insert(*AnyOf(readings));
  if (!Pick(readings, kUnsettled)) ambiguous.Add(cell, at);
  for (std::size_t i = 0; i < readings.size(); ++i) {
    if (!readings[i]) unreadable[i].Add(cell, at);
  }
}

int ConventionChooser::Presumed(const ColumnRequest& column,
                                const Values& values) const {
  const std::string& example = values.ambiguous.example;
  const int trained = column.format.convention;
  if (of_dates)
    return std::ranges::count(example, '.') >= 2 ? kDayFirst : trained;
  if (trained != kUnsettled && request.trained &&
      request.trained->delimiter == delimiter) {
    return trained;
  }
  return delimiter == ',' && !absl::StrContains(example, ',') ? kDecimalPoint
                                                              : kUnsettled;
}

void ConventionChooser::Hear(const ColumnRequest& column,
                             const Values& values) {
  const Evidence own = Weigh(values);
  const int usual = delimiter == ';' ? kDecimalComma : kDecimalPoint;
  if (own.convention != kUnsettled &&
      (!own.is_few || values.ambiguous.count < 20 ||
       own.convention == Presumed(column, values) ||
       (!of_dates && own.convention == usual))) {
    heard.insert(own.convention);
  }
}

absl::StatusOr<int> ConventionChooser::Choose(
    const ColumnRequest& column, const Values& values,
    std::vector<std::string>& warnings) const {
  const int given = of_dates ? request.date_order : request.decimal;
  if (given != kUnsettled) return given;
  const char* const remedy =
      of_dates ? "set data.date_order to DAY_FIRST, MONTH_FIRST or YEAR_FIRST"
               : "set data.decimal to POINT or COMMA";
  const Tally& cells = values.ambiguous;
  const Evidence own = Weigh(values);
  const int agreed = heard.size() == 1 ? *heard.begin() : kUnsettled;
  if (own.is_few && cells.count > 0 && own.convention != agreed) {
    return absl::InvalidArgumentError(absl::StrCat(
        FirstOf(*own.deciding, column),
        heard.empty() ? " is too little to go by"
                      : " is written unlike other columns",
        ", but would decide how to read ", Counted(cells.count, "cell"),
        " such as ", Quoted(cells.example), "; correct it, or ", remedy));
  }
  int chosen = own.convention != kUnsettled ? own.convention : agreed;
  if (chosen == kUnsettled) chosen = Presumed(column, values);
  if (cells.count == 0) return chosen;
  if (chosen == kUnsettled) {
    return absl::InvalidArgumentError(
        absl::StrCat(FirstOf(cells, column),
                     of_dates ? " is an ambiguous date; "
                              : " may have decimals or thousands; ",
                     remedy));
  }
  if (column.format.kind != ColumnKind::kText &&
      column.format.convention != kUnsettled &&
      column.format.convention != chosen) {
    constexpr std::array kMarks = {"decimal point", "decimal comma"};
    constexpr std::array kOrders = {"day first", "month first", "year first"};
    warnings.push_back(
        absl::StrCat(FirstOf(cells, column), " is read with the ",
                     of_dates ? kOrders[chosen] : kMarks[chosen],
                     ", unlike the training file; if that is wrong, ", remedy));
  }
  return chosen;
}

}  // namespace sconce::internal
