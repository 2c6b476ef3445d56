#include "sconce/trainer/data/table/read/survey.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/values/dates.h"
#include "sconce/trainer/data/table/values/numbers.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

bool HasWord(std::string_view name, std::string_view word) {
  return std::ranges::count(WordsOf(name), absl::AsciiStrToLower(word)) > 0;
}

bool NamesDates(std::string_view name) {
  return std::ranges::any_of(WordsOf(name), [](const std::string& word) {
    return word.ends_with("date") ||
           IsOneOf(word, {"day", "dt", "datum", "dob", "birthday", "ymd",
                          "yyyymmdd", "time", "timestamp", "created"});
  });
}

bool NamesPostcodes(std::string_view name) {
  const std::string key = NameKey(name);
  const std::vector<std::string> words = WordsOf(name);
  return key.ends_with("zipcode") || key.ends_with("postcode") ||
         key.ends_with("postalcode") || key.ends_with("areacode") ||
         (!words.empty() && IsOneOf(words.back(), {"zip", "plz", "fips"}));
}

bool IsDigits(std::string_view cell) {
  return std::ranges::all_of(cell, absl::ascii_isdigit);
}

// Returns what to subtract from values that lie close together and far from 0.
double OriginOf(const std::set<double>& values) {
  if (values.size() < 2) return 0;
  const double low = *std::next(values.begin(), values.size() / 4);
  const double high = *std::next(values.rbegin(), values.size() / 4);
  // A larger origin could carry other values beyond 32 bits.
  return (high - low) * 1024 < std::abs(low) && std::abs(low) < 1e20
             ? std::floor(low)
             : 0;
}

// Whether the numbers are a spreadsheet's days, if they are dates.
bool HasSerialDays(const ColumnSurvey& survey) {
  return survey.dates.count == 0 && survey.numbers.count > 0 &&
         std::ranges::all_of(survey.numbers.first, [](double x) {
           return FromSerialDay(x).has_value();
         });
}

bool MayBeCodes(const ColumnRequest& column, const ColumnSurvey& survey) {
  return column.format.kind == ColumnKind::kUnknown &&
         (column.is_target ? survey.whole : survey.of_one_width) ==
             survey.numbers.count;
}

// Numbers may be codes, and an input's name may make them codes or dates.
ColumnKind KindOfNumbers(const ColumnRequest& column,
                         const ColumnSurvey& survey) {
  const std::string name = column.is_target ? "" : column.name;
  if ((HasWord(name, "date") && HasSerialDays(survey)) ||
      (NamesDates(name) &&
       survey.compact_dates.count * 2 > survey.numbers.count)) {
    return ColumnKind::kDate;
  }
  const auto is_whole = [](double x) { return x == std::floor(x); };
  return (MayBeCodes(column, survey) && survey.has_padding) ||
                 (NamesPostcodes(name) &&
                  std::ranges::all_of(survey.numbers.first, is_whole))
             ? ColumnKind::kText
             : ColumnKind::kNumber;
}

// What a column's cells and its name show.
struct Contents {
  Contents(const ColumnRequest& column, const ColumnSurvey& survey)
      : kind(column.format.kind) {
    const Values& numbers = survey.numbers;
    // Otherwise "5 kg" is a word.
    takes_unit = IsCurrency(survey.unit) || survey.unit == column.format.unit ||
                 HasWord(column.name, survey.unit) ||
                 (survey.with_unit * 2 > numbers.count &&
                  (survey.unit == "%" || kind == ColumnKind::kNumber ||
                   numbers.first.size() == kManyValues));
    const std::int64_t plain =
        numbers.count - (takes_unit ? 0 : survey.with_unit);
    const bool is_dated = survey.dates.count > plain;
    const std::int64_t values = std::max(plain, survey.dates.count);
    const std::int64_t others =
        numbers.count + survey.dates.count + survey.words.count - values;
    // The other cells are mistakes if they are few, or a few words among many
    // different values.
    const bool holds_values =
        others * 19 <= values || (others <= 2 && others <= values) ||
        ((is_dated ? survey.dates : numbers).first.size() == kManyValues &&
         survey.first_words.size() <= 3 && survey.words.count == others);
    if (kind != ColumnKind::kUnknown) return;
    is_mixed = !holds_values && survey.words.count > 0 && others <= values;
    // One word all along may stand for numbers that come later.
    is_clear =
        others == 0 || (values * 10 <= others && !holds_values &&
                        (column.is_target || survey.first_words.size() != 1));
    kind = is_dated ? ColumnKind::kDate : KindOfNumbers(column, survey);
    if (!holds_values || (is_dated && column.is_target))
      kind = ColumnKind::kText;
  }

  ColumnKind kind;
  bool takes_unit;
  bool is_mixed = false;
  bool is_clear = true;
};

CellFormat DateFormat(const ColumnSurvey& survey) {
  std::set<double> days =
      (survey.dates.count > 0 ? survey.dates : survey.compact_dates).first;
  const bool is_serial = HasSerialDays(survey);
  for (const double serial : survey.numbers.first) {
    if (is_serial) days.insert(*FromSerialDay(serial));
  }
  return {.kind = ColumnKind::kDate,
          .serial_days = is_serial,
          .has_short_years = HasShortYear(survey.dates.example),
          .origin = OriginOf(days)};
}

// Another unit than in training makes the cells unreadable.
std::string UnitOf(const ColumnRequest& column, const std::string& unit,
                   std::vector<std::string>& warnings) {
  const std::string& trained = column.format.unit;
  if (trained.empty() && (IsCurrency(unit) || HasWord(column.name, unit)))
    return unit;
  if (unit.empty() && trained == "%") {
    warnings.push_back(
        absl::StrCat("column ", Quoted(column.name),
                     " had % signs in training, so 45 is read as 45%"));
  }
  return trained;
}

// Adds all of a column's format but its convention.
void AddFormat(const ColumnRequest& column, const ColumnSurvey& survey,
               Formats& formats) {
  const Contents contents(column, survey);
  CellFormat format = {.kind = contents.kind};
  formats.is_clear &= contents.is_clear;
  if (format.kind == ColumnKind::kDate) format = DateFormat(survey);
  if (format.kind == ColumnKind::kNumber) {
    if (MayBeCodes(column, survey))
      formats.possible_codes.push_back(formats.columns.size());
    const std::set<double>& first = survey.numbers.first;
    format.origin = OriginOf(first);
    // One large value does not yet show whether the column needs an origin.
    formats.is_clear &= column.is_fitted || first.size() != 1 ||
                        std::abs(*first.begin()) < 1e5 ||
                        (!column.is_target && survey.numbers.count > 50'000);
    if (contents.takes_unit) format.unit = survey.unit;
    if (column.is_fitted)
      format.unit = UnitOf(column, format.unit, formats.warnings);
  }
  if (column.is_fitted) format.origin = column.format.origin;
  formats.columns.push_back(std::move(format));
  if (!contents.is_mixed) return;
  formats.warnings.push_back(
      absl::StrCat(survey.words.place, ": column ", Quoted(column.name),
                   " mixes numbers or dates with text such as ",
                   Quoted(survey.words.example),
                   ", and is read as categories; if that stands for no value, "
                   "add it to data.missing"));
}

}  // namespace

bool IsMissing(std::string_view cell, ColumnKind kind,
               const TableRequest& request) {
  if (cell.empty()) return true;
  for (const std::string& word : request.missing) {
    if (absl::EqualsIgnoreCase(cell, word)) return true;
  }
  const bool is_text = kind == ColumnKind::kText;
  if ((!request.usual_missing && (is_text || request.is_version_1)) ||
      absl::ascii_isdigit(cell.back())) {
    return false;
  }
  return IsOneOf(cell,
                 {"na", "n/a", "?", "nan", "null", "#n/a", "<na>", "\\n"}) ||
         (!is_text && IsOneOf(cell, {"-", "--", ".", "none", "nat", "n.a.",
                                     "-nan", "\u2013", "\u2014"}));
}

bool IsPadded(std::string_view cell) {
  return cell.size() > 1 && cell[0] == '0' && IsDigits(cell);
}

void ColumnSurvey::Add(std::string_view cell, const Place& place,
                       const TableRequest& request) {
  // Without the usual words for no value, NA may make a column one of text.
  const ColumnKind kind =
      request.usual_missing ? ColumnKind::kNumber : ColumnKind::kText;
  if (IsMissing(cell, kind, request)) return;
  const bool may_have_thousands =
      cell.size() > 4 && cell[cell.size() - 4] == '.';
  const std::optional<double> plain = ParsePlainNumber(cell, kDecimalPoint);
  if (plain && !may_have_thousands) {
    numbers.Add(cell, place,
                {plain, absl::StrContains(cell, '.') ? std::nullopt : plain});
    if (const auto day = FromCompactDay(*plain))
      compact_dates.Add(cell, place, {day, day, day});
    if (!IsDigits(cell)) return;
    if (whole++ == 0) width = cell.size();
    of_one_width += cell.size() == width;
    has_padding = has_padding || IsPadded(cell);
    return;
  }
  const std::string tidy = Tidy(cell);
  if (IsMissing(tidy, kind, request)) return;
  const Quantity quantity = ParseQuantity(tidy);
  const bool is_number = AnyOf(quantity.readings).has_value();
  if (is_number && unit.empty()) unit = quantity.unit;
  if (is_number && (quantity.unit.empty() || quantity.unit == unit)) {
    numbers.Add(tidy, place, quantity.readings);
    with_unit += !quantity.unit.empty();
  } else if (const Readings days = ParseDate(tidy); AnyOf(days)) {
    dates.Add(tidy, place, days);
  } else {
    words.Add(tidy, place);
    if (first_words.size() < 4) first_words.insert(tidy);
  }
}

absl::StatusOr<Formats> ChooseFormats(std::span<const ColumnRequest> columns,
                                      std::span<const ColumnSurvey> surveys,
                                      const TableRequest& request,
                                      char delimiter) {
  ConventionChooser decimals = {false, request, delimiter, {}};
  ConventionChooser orders = {true, request, delimiter, {}};
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const ColumnKind kind = Contents(columns[i], surveys[i]).kind;
    if (kind == ColumnKind::kNumber)
      decimals.Hear(columns[i], surveys[i].numbers);
    if (kind == ColumnKind::kDate) orders.Hear(columns[i], surveys[i].dates);
  }
  Formats formats;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    AddFormat(columns[i], surveys[i], formats);
    CellFormat& format = formats.columns.back();
    const absl::StatusOr<int> convention =
        format.kind == ColumnKind::kDate
            ? orders.Choose(columns[i], surveys[i].dates, formats.warnings)
            : decimals.Choose(columns[i], surveys[i].numbers, formats.warnings);
    // Categories can be told apart without knowing their values.
    if (format.kind != ColumnKind::kText)
      ABSL_RETURN_IF_ERROR(convention.status());
    format.convention = convention.value_or(kUnsettled);
  }
  return formats;
}

}  // namespace sconce::internal
