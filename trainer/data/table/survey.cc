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
  std::vector<std::string> words = WordsOf(name);
  if (words.size() > 1 && IsOneOf(words.back(), {"code", "cd"})) {
    words.pop_back();
    words.back() += "code";
  }
  return !words.empty() &&
         IsOneOf(words.back(),
                 {"zip", "zip5", "zipcode", "postcode", "postal", "postalcode",
                  "pincode", "areacode", "plz", "fips", "fipscode"});
}

bool IsDigits(std::string_view cell) {
  return std::ranges::all_of(cell, absl::ascii_isdigit);
}

// A column's cells, once it is decided whether "5 kg" is a number or a word.
class Contents {
 public:
  Contents(const ColumnRequest& column, const ColumnSurvey& survey)
      : column_(column), survey_(survey) {
    const std::string& unit = survey.unit;
    const bool is_usual = survey.with_unit.count * 2 > survey.numbers.count;
    takes_unit_ = IsCurrency(unit) || unit == column.format.unit ||
                  HasWord(column.name, unit) ||
                  (is_usual &&
                   (unit == "%" || column.format.kind == ColumnKind::kNumber ||
                    survey.with_unit.distinct.size() >= Tally::kManyValues));
    numbers_ =
        survey.numbers.count - (takes_unit_ ? 0 : survey.with_unit.count);
  }

  bool takes_unit() const { return takes_unit_; }
  bool is_dated() const { return survey_.dates.count > numbers_; }
  const Values& values() const {
    return is_dated() ? survey_.dates : survey_.numbers;
  }
  std::int64_t value_count() const {
    return std::max(numbers_, survey_.dates.count);
  }
  std::int64_t other_count() const {
    return survey_.numbers.count + survey_.dates.count + survey_.words.count -
           value_count();
  }

  const Tally& others() const {
    if (survey_.words.count > 0) return survey_.words;
    if (is_dated()) return survey_.numbers;
    return survey_.dates.count > 0 ? survey_.dates : survey_.with_unit;
  }

  // Whether the other cells are mistakes: few, or a few words among many
  // values.
  bool HoldsValues() const {
    if (other_count() == 0) return true;
    if (value_count() == 0) return false;
    if (other_count() * 19 <= value_count()) return true;
    if (other_count() <= 2) return other_count() <= value_count();
    return values().distinct.size() >= Tally::kManyValues &&
           others().distinct.size() <= 3 && others().count == other_count();
  }

  bool HoldsSerialDays() const {
    return ExpectsDates(HasWord(column_.name, "date")) &&
           survey_.dates.count == 0 && FromSerialDay(survey_.numbers.least) &&
           FromSerialDay(survey_.numbers.most);
  }

  bool HoldsCompactDates() const {
    return survey_.compact_dates.count * 2 > survey_.numbers.count &&
           ExpectsDates(NamesDates(column_.name));
  }

  bool MayHoldCodes() const {
    return IsOpen() && survey_.width > 1 &&
           survey_.of_one_width == survey_.numbers.count;
  }

  // Numbers that name things, as postcodes do.
  bool HoldsCodes() const {
    const Values& numbers = survey_.numbers;
    if (!IsOpen() || numbers.count == 0 || is_dated()) return false;
    return (MayHoldCodes() && survey_.has_padding) ||
           (NamesPostcodes(column_.name) &&
            numbers.least == std::floor(numbers.least) &&
            numbers.most == std::floor(numbers.most));
  }

  ColumnKind Kind() const {
    if (column_.format.kind != ColumnKind::kUnknown) return column_.format.kind;
    if (!HoldsValues()) return ColumnKind::kText;
    if (is_dated())
      return column_.is_target ? ColumnKind::kText : ColumnKind::kDate;
    if (HoldsSerialDays() || HoldsCompactDates()) return ColumnKind::kDate;
    return HoldsCodes() ? ColumnKind::kText : ColumnKind::kNumber;
  }

  // Of the first few dates, however they are written.
  Range Days() const {
    if (HoldsSerialDays()) {
      return {*FromSerialDay(survey_.numbers.least),
              *FromSerialDay(survey_.numbers.most)};
    }
    return survey_.dates.count > 0 ? survey_.dates : survey_.compact_dates;
  }

  bool IsClear() const {
    if (column_.format.kind != ColumnKind::kUnknown || other_count() == 0)
      return true;
    // One word all along may stand for numbers that come later.
    return value_count() * 10 <= other_count() && !HoldsValues() &&
           (column_.is_target || others().distinct.size() > 1);
  }

 private:
  // Whether it is an input whose kind its cells and its name decide.
  bool IsOpen() const {
    return column_.format.kind == ColumnKind::kUnknown && !column_.is_target;
  }

  bool ExpectsDates(bool by_name) const {
    return column_.format.kind == ColumnKind::kDate || (IsOpen() && by_name);
  }

  const ColumnRequest& column_;
  const ColumnSurvey& survey_;
  bool takes_unit_;
  std::int64_t numbers_;
};

double OriginOf(const Range& range) {
  const auto [least, most] = range;
  const bool is_narrow =
      least < most && (most - least) * 1024 < std::abs(least);
  // A larger origin could carry other values beyond 32 bits.
  return is_narrow && std::abs(least) < 1e20 ? std::floor(least) : 0;
}

class FormatChooser {
 public:
  FormatChooser(const TableRequest& request, char delimiter)
      : request_(request),
        decimals_(ColumnKind::kNumber, request, delimiter),
        orders_(ColumnKind::kDate, request, delimiter) {}

  void Hear(const ColumnRequest& column, const ColumnSurvey& survey) {
    const ColumnKind kind = Contents(column, survey).Kind();
    if (kind == ColumnKind::kNumber) decimals_.Hear(column, survey.numbers);
    if (kind == ColumnKind::kDate) orders_.Hear(column, survey.dates);
  }

  absl::Status Choose(const ColumnRequest& column, const ColumnSurvey& survey,
                      Formats& formats) const {
    const Contents contents(column, survey);
    CellFormat format = {.kind = contents.Kind()};
    formats.is_clear = formats.is_clear && contents.IsClear();
    const std::size_t warnings = formats.warnings.size();
    if (format.kind == ColumnKind::kDate) {
      ABSL_ASSIGN_OR_RETURN(
          format.convention,
          orders_.Choose(column, survey.dates, formats.warnings));
      format.serial_days = contents.HoldsSerialDays();
      format.origin = OriginOf(contents.Days());
    } else if (format.kind == ColumnKind::kNumber) {
      ABSL_ASSIGN_OR_RETURN(
          format.convention,
          decimals_.Choose(column, survey.numbers, formats.warnings));
      // Later rows may settle what had to be guessed.
      if (formats.warnings.size() > warnings) formats.is_clear = false;
      if (contents.MayHoldCodes())
        formats.possible_codes.push_back(formats.columns.size());
      format.origin = OriginOf(survey.numbers);
      format.unit =
          UnitOf(column, contents.takes_unit() ? survey.unit : "", formats);
    } else {
      // Categories can be told apart without knowing their values.
      std::vector<std::string> doubts;
      format.convention =
          decimals_.Choose(column, survey.numbers, doubts).value_or(kUnsettled);
      if (!contents.HoldsCodes()) WarnOfMixture(column, contents, formats);
    }
    if (request_.trained) format.origin = column.format.origin;
    formats.columns.push_back(std::move(format));
    return absl::OkStatus();
  }

 private:
  // Another unit than in training makes the cells unreadable.
  std::string UnitOf(const ColumnRequest& column, const std::string& unit,
                     Formats& formats) const {
    const std::string& trained = column.format.unit;
    if (!request_.trained || unit == trained) return unit;
    if (trained.empty() && (IsCurrency(unit) || HasWord(column.name, unit)))
      return unit;
    if (unit.empty() && trained == "%") {
      formats.warnings.push_back(
          absl::StrCat("column ", Quoted(column.name),
                       " had % signs in training, so 45 is read as 45%"));
    }
    return trained;
  }

  void WarnOfMixture(const ColumnRequest& column, const Contents& contents,
                     Formats& formats) const {
    if (request_.trained || contents.other_count() == 0 ||
        contents.other_count() > contents.value_count() ||
        (column.format.kind == ColumnKind::kText && !column.is_target)) {
      return;
    }
    formats.warnings.push_back(absl::StrCat(
        "line ", contents.others().line, ": column ", Quoted(column.name),
        " mixes ", contents.is_dated() ? "dates" : "numbers",
        " with text such as ", Quoted(contents.others().example),
        ", and is read as categories; if that stands for no value, add it to "
        "data.missing"));
  }

  const TableRequest& request_;
  ConventionChooser decimals_;
  ConventionChooser orders_;
};

}  // namespace

bool IsMissing(std::string_view cell, ColumnKind kind,
               const TableRequest& request) {
  if (cell.empty()) return true;
  for (const std::string& word : request.missing) {
    if (absl::EqualsIgnoreCase(cell, word)) return true;
  }
  if (!request.usual_missing || absl::ascii_isdigit(cell.back())) return false;
  return IsOneOf(cell,
                 {"na", "n/a", "?", "nan", "null", "#n/a", "<na>", "\\n"}) ||
         (kind != ColumnKind::kText &&
          IsOneOf(cell, {"-", "--", ".", "none", "nat", "n.a.", "-nan",
                         "\u2013", "\u2014"}));
}

bool IsPadded(std::string_view cell) {
  return cell.size() > 1 && cell[0] == '0' && IsDigits(cell);
}

void ColumnSurvey::Add(std::string_view cell, std::int64_t line,
                       const TableRequest& request) {
  if (IsMissing(cell, ColumnKind::kNumber, request)) return;
  const bool may_have_thousands =
      cell.size() > 4 && cell[cell.size() - 4] == '.';
  const std::optional<double> plain = ParsePlainNumber(cell, kDecimalPoint);
  if (plain && !may_have_thousands) {
    numbers.Add(cell, line,
                {plain, absl::StrContains(cell, '.') ? std::nullopt : plain});
    if (const auto day = FromCompactDay(*plain))
      compact_dates.Add(cell, line, {day, day, day});
    if (!IsDigits(cell)) return;
    if (width == 0) width = cell.size();
    of_one_width += cell.size() == width;
    has_padding = has_padding || IsPadded(cell);
    return;
  }
  const std::string tidy = Tidy(cell);
  if (IsMissing(tidy, ColumnKind::kNumber, request)) return;
  const Quantity quantity = ParseQuantity(tidy);
  const bool is_number = AnyOf(quantity.readings).has_value();
  if (is_number && unit.empty()) unit = quantity.unit;
  if (is_number && (quantity.unit.empty() || quantity.unit == unit)) {
    numbers.Add(tidy, line, quantity.readings);
    if (!quantity.unit.empty()) with_unit.Add(tidy, line);
  } else if (const Readings days = ParseDate(tidy); AnyOf(days)) {
    dates.Add(tidy, line, days);
  } else {
    words.Add(tidy, line);
  }
}

absl::StatusOr<Formats> ChooseFormats(std::span<const ColumnRequest> columns,
                                      std::span<const ColumnSurvey> surveys,
                                      const TableRequest& request,
                                      char delimiter) {
  FormatChooser chooser(request, delimiter);
  for (std::size_t i = 0; i < columns.size(); ++i)
    chooser.Hear(columns[i], surveys[i]);
  Formats formats;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    ABSL_RETURN_IF_ERROR(chooser.Choose(columns[i], surveys[i], formats));
  }
  return formats;
}

}  // namespace sconce::internal
