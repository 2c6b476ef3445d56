#include "sconce/trainer/data/table/survey.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/dates.h"
#include "sconce/trainer/data/table/numbers.h"
#include "sconce/trainer/data/table/words.h"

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

// What a column's cells and its name show.
struct Contents {
  Contents(const ColumnRequest& column, const ColumnSurvey& survey) {
    const Values& numbers = survey.numbers;
    kind = column.format.kind;
    const bool is_open = kind == ColumnKind::kUnknown;
    const bool is_open_input = is_open && !column.is_target;
    // Otherwise "5 kg" is a word.
    takes_unit = IsCurrency(survey.unit) || survey.unit == column.format.unit ||
                 HasWord(column.name, survey.unit) ||
                 (survey.with_unit.count * 2 > numbers.count &&
                  (survey.unit == "%" || kind == ColumnKind::kNumber ||
                   numbers.first.size() == kManyValues));
    const std::int64_t plain =
        numbers.count - (takes_unit ? 0 : survey.with_unit.count);
    const bool is_dated = survey.dates.count > plain;
    values = std::max(plain, survey.dates.count);
    others = numbers.count + survey.dates.count + survey.words.count - values;
    // The other cells are mistakes if they are few, or a few words among many
    // different values.
    const bool holds_values =
        others * 19 <= values || (others <= 2 && others <= values) ||
        ((is_dated ? survey.dates : numbers).first.size() == kManyValues &&
         survey.first_words.size() <= 3 && survey.words.count == others &&
         values > 0);
    has_serial_days = (kind == ColumnKind::kDate ||
                       (is_open_input && HasWord(column.name, "date"))) &&
                      survey.dates.count == 0 && numbers.count > 0 &&
                      FromSerialDay(*numbers.first.begin()) &&
                      FromSerialDay(*numbers.first.rbegin());
    const bool has_compact_dates =
        is_open_input && NamesDates(column.name) &&
        survey.compact_dates.count * 2 > numbers.count;
    may_be_codes = is_open && numbers.count > 0 &&
                   (column.is_target ? survey.whole : survey.of_one_width) ==
                       numbers.count;
    const bool has_codes =
        (may_be_codes && survey.has_padding) ||
        (is_open_input && NamesPostcodes(column.name) && numbers.count > 0 &&
         std::ranges::all_of(numbers.first,
                             [](double x) { return x == std::floor(x); }));
    // One word all along may stand for numbers that come later.
    is_clear = !is_open || others == 0 ||
               (values * 10 <= others && !holds_values &&
                (column.is_target || survey.first_words.size() != 1));
    is_mixed =
        !holds_values && others <= values && (is_open || column.is_target);
    if (!is_open) return;
    if (holds_values && is_dated) {
      kind = column.is_target ? ColumnKind::kText : ColumnKind::kDate;
    } else if (holds_values && (has_serial_days || has_compact_dates)) {
      kind = ColumnKind::kDate;
    } else {
      kind =
          holds_values && !has_codes ? ColumnKind::kNumber : ColumnKind::kText;
    }
  }

  ColumnKind kind;
  // The cells that are numbers or else dates, whichever are more, and the rest.
  std::int64_t values;
  std::int64_t others;
  bool takes_unit;
  bool has_serial_days;
  bool may_be_codes;
  bool is_clear;
  bool is_mixed;
};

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
    if (!quantity.unit.empty()) with_unit.Add(tidy, place);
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
  std::vector<std::string>& warnings = formats.warnings;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const ColumnRequest& column = columns[i];
    const ColumnSurvey& survey = surveys[i];
    const Contents contents(column, survey);
    CellFormat& format =
        formats.columns.emplace_back(CellFormat{.kind = contents.kind});
    if (!contents.is_clear) formats.is_clear = false;
    if (format.kind == ColumnKind::kDate) {
      ABSL_ASSIGN_OR_RETURN(format.convention,
                            orders.Choose(column, survey.dates, warnings));
      format.serial_days = contents.has_serial_days;
      format.has_short_years = HasShortYear(survey.dates.example);
      std::set<double> days =
          (survey.dates.count > 0 ? survey.dates : survey.compact_dates).first;
      for (const double serial : survey.numbers.first) {
        if (format.serial_days) days.insert(FromSerialDay(serial).value_or(0));
      }
      format.origin = OriginOf(days);
    } else if (format.kind == ColumnKind::kNumber) {
      ABSL_ASSIGN_OR_RETURN(format.convention,
                            decimals.Choose(column, survey.numbers, warnings));
      if (contents.may_be_codes) formats.possible_codes.push_back(i);
      const std::set<double>& first = survey.numbers.first;
      format.origin = OriginOf(first);
      // One large value does not yet show whether the column needs an origin.
      if (first.size() == 1 && std::abs(*first.begin()) > 1e5 &&
          !request.trained &&
          (column.is_target || survey.numbers.count < 50'000))
        formats.is_clear = false;
      if (contents.takes_unit) format.unit = survey.unit;
      if (request.trained) format.unit = UnitOf(column, format.unit, warnings);
    } else {
      // Categories can be told apart without knowing their values.
      std::vector<std::string> doubts;
      format.convention =
          decimals.Choose(column, survey.numbers, doubts).value_or(kUnsettled);
    }
    if (request.trained) format.origin = column.format.origin;
    if (format.kind == ColumnKind::kText && contents.is_mixed &&
        !request.trained && survey.words.count > 0) {
      warnings.push_back(absl::StrCat(
          survey.words.place, ": column ", Quoted(column.name),
          " mixes numbers or dates with text such as ",
          Quoted(survey.words.example),
          ", and is read as categories; if that stands for no value, add it to "
          "data.missing"));
    }
  }
  return formats;
}

}  // namespace sconce::internal
