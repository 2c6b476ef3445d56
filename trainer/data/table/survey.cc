#include "sconce/trainer/data/table/survey.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/dates.h"
#include "sconce/trainer/data/table/numbers.h"
#include "sconce/trainer/data/table/records.h"
#include "sconce/trainer/data/table/words.h"

namespace sconce::internal {
namespace {

bool HasWord(std::string_view name, std::string_view word) {
  return std::ranges::count(WordsOf(name), absl::AsciiStrToLower(word)) > 0;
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
    const bool expects_dates =
        column_.format.kind == ColumnKind::kDate ||
        (column_.format.kind == ColumnKind::kUnknown && !column_.is_target &&
         HasWord(column_.name, "date"));
    return expects_dates && survey_.dates.count == 0 &&
           FromSerialDay(survey_.numbers.least) &&
           FromSerialDay(survey_.numbers.most);
  }

  ColumnKind Kind() const {
    if (column_.format.kind != ColumnKind::kUnknown) return column_.format.kind;
    if (!HoldsValues()) return ColumnKind::kText;
    if (is_dated())
      return column_.is_target ? ColumnKind::kText : ColumnKind::kDate;
    return HoldsSerialDays() ? ColumnKind::kDate : ColumnKind::kNumber;
  }

  bool IsClear() const {
    if (column_.format.kind != ColumnKind::kUnknown || other_count() == 0)
      return true;
    // One word all along may stand for numbers that come later.
    return value_count() * 10 <= other_count() && !HoldsValues() &&
           (column_.is_target || others().distinct.size() > 1);
  }

 private:
  const ColumnRequest& column_;
  const ColumnSurvey& survey_;
  bool takes_unit_;
  std::int64_t numbers_;
};

double OriginOf(double least, double most) {
  const bool is_narrow =
      least < most && (most - least) * 1024 < std::abs(least);
  // A larger origin could carry other values beyond 32 bits.
  return is_narrow && std::abs(least) < 1e20 ? std::floor(least) : 0;
}

class FormatChooser {
 public:
  FormatChooser(const TableRequest& request, char delimiter)
      : request_(request), delimiter_(delimiter) {}

  // Lets this column's conventions speak for those that show none.
  void Hear(const ColumnRequest& column, const ColumnSurvey& survey) {
    const ColumnKind kind = Contents(column, survey).Kind();
    if (kind == ColumnKind::kNumber) decimals_.insert(survey.numbers.Evident());
    if (kind == ColumnKind::kDate) orders_.insert(survey.dates.Evident());
    decimals_.erase(kUnsettled);
    orders_.erase(kUnsettled);
  }

  absl::Status Choose(const ColumnRequest& column, const ColumnSurvey& survey,
                      Formats& formats) const {
    const Contents contents(column, survey);
    CellFormat format = {.kind = contents.Kind()};
    formats.is_clear = formats.is_clear && contents.IsClear();
    if (format.kind == ColumnKind::kDate) {
      ABSL_ASSIGN_OR_RETURN(format.convention, DateOrder(column, survey.dates));
      format.serial_days = contents.HoldsSerialDays();
      const Values& days = contents.values();
      format.origin = format.serial_days
                          ? OriginOf(*FromSerialDay(survey.numbers.least),
                                     *FromSerialDay(survey.numbers.most))
                          : OriginOf(days.least, days.most);
    } else if (format.kind == ColumnKind::kNumber) {
      ABSL_ASSIGN_OR_RETURN(format.convention,
                            Decimal(column, survey.numbers, formats));
      format.origin = OriginOf(survey.numbers.least, survey.numbers.most);
      format.unit =
          UnitOf(column, contents.takes_unit() ? survey.unit : "", formats);
    } else {
      format.convention = SettledDecimal(column, survey.numbers);
      WarnOfMixture(column, contents, formats);
    }
    if (request_.trained) format.origin = column.format.origin;
    formats.columns.push_back(std::move(format));
    return absl::OkStatus();
  }

 private:
  // A run's config may describe its training file, and not this one, so after
  // training the file's own evidence comes first.
  int Shown(int configured, const Values& values,
            const absl::flat_hash_set<int>& elsewhere) const {
    if (configured != kUnsettled && !request_.trained) return configured;
    if (values.Evident() != kUnsettled) return values.Evident();
    return elsewhere.size() == 1 ? *elsewhere.begin() : kUnsettled;
  }

  int SettledDecimal(const ColumnRequest& column, const Values& numbers) const {
    const int shown = Shown(request_.decimal, numbers, decimals_);
    if (shown != kUnsettled) return shown;
    const bool as_trained =
        request_.trained && request_.trained->delimiter == delimiter_;
    const bool favours_point =
        delimiter_ == ',' && !absl::StrContains(numbers.ambiguous.example, ',');
    if (favours_point && !as_trained) return kDecimalPoint;
    if (request_.decimal != kUnsettled) return request_.decimal;
    return as_trained ? column.format.convention : kUnsettled;
  }

  absl::StatusOr<int> Decimal(const ColumnRequest& column,
                              const Values& numbers, Formats& formats) const {
    const int settled = SettledDecimal(column, numbers);
    const Tally& cells = numbers.ambiguous;
    if (settled != kUnsettled || cells.count == 0) return settled;
    const absl::Status doubt =
        ErrorAt(cells.line, absl::StrCat(Quoted(cells.example), " in column ",
                                         Quoted(column.name),
                                         " may have decimals or thousands; set "
                                         "data.decimal to POINT or COMMA"));
    if (delimiter_ == ';' || absl::StrContains(cells.example, ','))
      return doubt;
    formats.is_clear = false;
    formats.warnings.push_back(
        absl::StrCat(doubt.message(), ". It is read with a decimal point"));
    return kDecimalPoint;
  }

  absl::StatusOr<int> DateOrder(const ColumnRequest& column,
                                const Values& dates) const {
    const Tally& cells = dates.ambiguous;
    const bool has_dots = std::ranges::count(cells.example, '.') >= 2;
    for (const int order : {Shown(request_.date_order, dates, orders_),
                            has_dots ? kDayFirst : kUnsettled,
                            request_.date_order, column.format.convention}) {
      if (order != kUnsettled) return order;
    }
    if (cells.count == 0) return kUnsettled;
    return ErrorAt(
        cells.line,
        absl::StrCat("the date ", Quoted(cells.example), " in column ",
                     Quoted(column.name),
                     " is ambiguous; set data.date_order to DAY_FIRST, "
                     "MONTH_FIRST or YEAR_FIRST"));
  }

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
  char delimiter_;
  absl::flat_hash_set<int> decimals_;
  absl::flat_hash_set<int> orders_;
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

void Tally::Add(std::string_view cell, std::int64_t cell_line) {
  if (count++ == 0) {
    example = cell;
    line = cell_line;
  }
  if (distinct.size() < kManyValues && !distinct.contains(cell))
    distinct.emplace(cell);
}

void Values::Add(std::string_view cell, std::int64_t cell_line,
                 const Readings& readings) {
  constexpr std::int64_t kFirstFew = 16;
  Tally::Add(cell, cell_line);
  for (std::size_t i = 0; i < readings.size(); ++i)
    readable[i] += readings[i].has_value();
  if (!Pick(readings, kUnsettled)) ambiguous.Add(cell, cell_line);
  if (count > kFirstFew) return;
  least = std::min(least, *AnyOf(readings));
  most = std::max(most, *AnyOf(readings));
}

int Values::Evident() const {
  const auto* const best = std::ranges::max_element(readable);
  return std::ranges::count(readable, *best) == 1 ? best - readable.begin()
                                                  : kUnsettled;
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
