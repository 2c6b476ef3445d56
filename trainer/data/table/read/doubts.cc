#include "sconce/trainer/data/table/read/doubts.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/values/dates.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {

bool MayBeData(std::span<const Column> columns, const float* row, Footer footer,
               std::span<const Summary> above) {
  bool has_number = false;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (std::isnan(row[i]) && columns[i].is_target) return false;
    if (std::isnan(row[i]) || columns[i].format.kind != ColumnKind::kNumber)
      continue;
    has_number = true;
    const double sum = above[i].sum + columns[i].format.origin * above[i].count;
    const double right = footer == Footer::kSums ? sum : sum / above[i].count;
    if (std::abs(columns[i].ValueIn(row, i) - right) <= 0.01 * std::abs(right))
      return false;
  }
  return has_number;
}

void RowSums::Add(std::span<const Column> columns, const float* row) {
  sums_.resize(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const double value = columns[i].ValueIn(row, i);
    if (std::isnan(value) || value == 0) continue;
    sums_[i] = {sums_[i].sum + value,
                std::max(sums_[i].largest, std::abs(value)),
                sums_[i].terms + 1};
  }
}

bool RowSums::AreIn(std::span<const Column> columns, const float* row) const {
  int numbers = 0;
  int matches = 0;
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    if (columns[i].format.kind != ColumnKind::kNumber) continue;
    ++numbers;
    // A sum of few terms, or one that does not stand out, matches by chance.
    const auto [sum, largest, terms] = sums_[i];
    matches +=
        terms >= 5 && std::abs(sum) > 2 * largest &&
        std::abs(columns[i].ValueIn(row, i) - sum) <= 1e-4 * std::abs(sum);
  }
  return matches > 0 && matches >= std::min(numbers, 2);
}

absl::Status CheckMissingClasses(const Table& table,
                                 const std::map<std::string, Tally>& words) {
  const Column& target =
      *std::ranges::max_element(table.columns, {}, &Column::is_target);
  const std::int64_t usual =
      table.cells.rows() /
      std::max<std::int64_t>(std::ssize(target.spellings), 1);
  for (const auto& [word, rows] : words) {
    if (IsStray(rows.count, usual)) continue;
    return ErrorAt(rows.place,
                   absl::StrCat(Quoted(word), " is the target of ", rows.count,
                                " rows. If it is a class, set "
                                "data.usual_missing=false; to leave those rows "
                                "out, add it to data.missing"));
  }
  return absl::OkStatus();
}

absl::Status CheckNotation(const Column& column) {
  constexpr double kDayOf2050 = 29'220;
  if (!column.is_declared && column.format.has_short_years &&
      column.format.origin + column.summary.most >= kDayOf2050) {
    return absl::InvalidArgumentError(absl::StrCat(
        "column ", Quoted(column.name),
        " has years from 50 to 68, which may be of "
        "either century; write them in full, or add it to data.drop"));
  }
  const std::size_t count =
      std::min<std::size_t>(column.spellings.size(), 1000);
  if (column.is_declared || count < 2 || NamesIdentifiers(column.name))
    return absl::OkStatus();
  std::size_t months = 0;
  std::size_t amounts = 0;
  // What is left of such text as "5 ft 3 in" without its numbers.
  absl::flat_hash_set<std::string> units;
  const Spelling* example = nullptr;
  for (const Spelling& spelling : std::span(column.spellings).first(count)) {
    std::string unit = spelling.text;
    std::erase_if(unit, [](char c) {
      return absl::ascii_isdigit(c) || c == '.' || c == ',';
    });
    const bool is_month = IsMonthAndNumber(spelling.text);
    if (!is_month &&
        (unit == spelling.text || absl::ascii_isalpha(spelling.text[0])))
      continue;
    ++(is_month ? months : amounts);
    if (!example &&
        (is_month || std::ranges::any_of(unit, absl::ascii_isalpha)))
      example = &spelling;
    units.insert(std::move(unit));
  }
  const bool is_dated = months * 10 >= count * 9;
  if (!is_dated &&
      (amounts * 10 < count * 9 || count < kManyValues ||
       units.size() > std::min<std::size_t>(count / 3, 16) || !example)) {
    return absl::OkStatus();
  }
  return ErrorAt(
      example->place,
      absl::StrCat(
          Quoted(example->text), " in column ", Quoted(column.name),
          is_dated ? " is a date without its full year; write that out"
                   : " looks like a quantity or date in a form that is "
                     "not read; write the column in one unit",
          column.is_target ? ", or set data.task=classification"
                           : ", or name it in data.categorical or data.drop"));
}

}  // namespace sconce::internal
