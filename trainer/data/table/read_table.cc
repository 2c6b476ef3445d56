#include "sconce/trainer/data/table/read_table.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/dates.h"
#include "sconce/trainer/data/table/layout.h"
#include "sconce/trainer/data/table/numbers.h"
#include "sconce/trainer/data/table/rows.h"
#include "sconce/trainer/data/table/survey.h"
#include "sconce/trainer/data/table/words.h"

namespace sconce::internal {
namespace {

constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();
constexpr std::int64_t kAllRows = std::numeric_limits<std::int64_t>::max();

// What every pass over the file needs.
struct Job {
  SourceOpener open_text;
  const TableRequest& request;
  Layout layout;
  std::vector<SelectedColumn> columns;
};

// Sets `*is_whole` if there were no further rows.
absl::StatusOr<std::vector<ColumnSurvey>> Survey(const Job& job,
                                                 std::int64_t most_rows,
                                                 bool* is_whole) {
  ABSL_ASSIGN_OR_RETURN(ByteSource text, job.open_text());
  RowReader rows(std::move(text), job.layout);
  std::vector<ColumnSurvey> surveys(job.columns.size());
  for (std::int64_t count = 0; count < most_rows; ++count) {
    ABSL_ASSIGN_OR_RETURN(const bool more, rows.Next());
    *is_whole = !more || rows.is_totals();
    if (*is_whole) break;
    const Record& row = rows.row();
    for (std::size_t i = 0; i < surveys.size() && row.problem.empty(); ++i) {
      surveys[i].Add(row.cells[job.columns[i].position], row.line, job.request);
    }
  }
  return surveys;
}

// The long way to a number or a date.
std::optional<double> ParseValue(std::string_view cell,
                                 const CellFormat& format) {
  if (format.kind == ColumnKind::kNumber) {
    const Quantity quantity = ParseQuantity(cell);
    if (!quantity.unit.empty() && quantity.unit != format.unit)
      return std::nullopt;
    return Pick(quantity.readings, format.convention);
  }
  if (format.serial_days) {
    return FromSerialDay(
        Pick(ParseQuantity(cell).readings, kUnsettled).value_or(0));
  }
  if (const auto number = ParsePlainNumber(cell, kDecimalPoint))
    return FromCompactDay(*number);
  return Pick(ParseDate(cell), format.convention);
}

Readings ReadingsOf(std::string_view cell, ColumnKind kind) {
  return kind == ColumnKind::kDate ? ParseDate(cell)
                                   : ParseQuantity(cell).readings;
}

std::string DescribeStray(std::string_view cell, const Column& column) {
  const ColumnKind kind = column.format.kind;
  return absl::StrCat(
      Quoted(cell), " in column ", Quoted(column.name), " is not a ",
      kind == ColumnKind::kDate ? "date" : "number",
      AnyOf(ReadingsOf(cell, kind)) ? " as that column has them" : "");
}

// Rows that share a fault.
struct Faults {
  void Add(std::int64_t line, std::string_view cause) {
    if (count++ == 0)
      first = absl::StrCat("line ", line, cause.empty() ? "" : ": ", cause);
  }

  std::int64_t count = 0;
  std::string first;
};

class Loader {
 public:
  Loader(const Job& job, Formats formats)
      : job_(job), request_(job.request), codes_(job.columns.size()) {
    table_.cells = Cells(job.columns.size());
    table_.warnings = std::move(formats.warnings);
    for (std::size_t i = 0; i < job.columns.size(); ++i) {
      const SelectedColumn& column = job.columns[i];
      const CellFormat& format = formats.columns[i];
      table_.columns.push_back(
          {.name = column.name,
           .format = format,
           .is_declared = column.format.kind != ColumnKind::kUnknown});
      plans_.push_back({.position = column.position,
                        .origin = format.origin,
                        .convention = format.convention,
                        .is_number = format.kind == ColumnKind::kNumber});
      if (column.is_target) target_ = i;
    }
    for (const std::size_t i : formats.possible_codes)
      possible_codes_.push_back(plans_[i].position);
  }

  // With `tentative` formats, it gives nothing once a cell contradicts them.
  absl::StatusOr<std::optional<Table>> Load(bool tentative) {
    ABSL_ASSIGN_OR_RETURN(ByteSource text, job_.open_text());
    RowReader rows(std::move(text), job_.layout);
    while (true) {
      ABSL_ASSIGN_OR_RETURN(const bool more, rows.Next());
      if (!more) break;
      const Record& row = rows.row();
      if (rows.is_totals() && !KeepsTotals(row.line)) continue;
      float* const values = table_.cells.Draft();
      if (!row.problem.empty()) {
        std::fill_n(values, plans_.size(), kMissing);
        ABSL_RETURN_IF_ERROR(Reject(row.line, row.problem, ""));
      } else if (tentative && ShowsCodes(row)) {
        return std::nullopt;
      } else if (const auto stray = Convert(row, values)) {
        if (tentative) return std::nullopt;
        ABSL_RETURN_IF_ERROR(RejectCell(row, *stray));
      } else if (target_ && std::isnan(values[*target_])) {
        without_target_.Add(row.line, "");
      } else {
        if (std::all_of(values, values + plans_.size(),
                        [](float x) { return std::isnan(x); }))
          without_values_.Add(row.line, "");
        table_.cells.Commit();
      }
    }
    ReportEmptyRows(rows.empty_rows());
    ReportLosses();
    return std::move(table_);
  }

 private:
  // What the inner loop needs of a column.
  struct Plan {
    std::size_t position;
    double origin;
    int convention;
    bool is_number;
  };

  bool ShowsCodes(const Record& row) const {
    return std::ranges::any_of(possible_codes_, [&](std::size_t position) {
      return IsPadded(row.cells[position]);
    });
  }

  // Returns the column of the first unreadable cell.
  std::optional<std::size_t> Convert(const Record& row, float* values) {
    const bool has_own_missing = !request_.missing.empty();
    std::optional<std::size_t> stray;
    for (std::size_t i = 0; i < plans_.size(); ++i) {
      const Plan& plan = plans_[i];
      const std::string_view cell = row.cells[plan.position];
      if (plan.is_number && !(has_own_missing &&
                              IsMissing(cell, ColumnKind::kNumber, request_))) {
        if (const auto value = ParsePlainNumber(cell, plan.convention)) {
          values[i] = *value - plan.origin;
          continue;
        }
      }
      const std::optional<float> value = ConvertOther(cell, i, row.line);
      values[i] = value.value_or(kMissing);
      if (!value && !stray) stray = i;
    }
    return stray;
  }

  std::optional<float> ConvertOther(std::string_view cell, std::size_t index,
                                    std::int64_t line) {
    const CellFormat& format = table_.columns[index].format;
    if (format.kind == ColumnKind::kText) return CodeOf(cell, index, line);
    if (IsMissing(cell, format.kind, request_)) return kMissing;
    if (const auto value = ParseValue(cell, format))
      return *value - format.origin;
    if (IsMissing(Tidy(cell), format.kind, request_)) return kMissing;
    return std::nullopt;
  }

  float CodeOf(std::string_view cell, std::size_t index, std::int64_t line) {
    auto& codes = codes_[index];
    if (const auto found = codes.find(cell); found != codes.end())
      return found->second;
    Column& column = table_.columns[index];
    // A float counts exactly up to 2^24.
    if (codes.size() >= (column.is_declared ? 1U << 24 : 1U << 18)) {
      column.overflowed = true;
      return kMissing;
    }
    std::string tidy = Tidy(cell);
    if (IsMissing(tidy, ColumnKind::kText, request_))
      return codes[cell] = kMissing;
    column.spellings.push_back({std::move(tidy), line});
    return codes[cell] = column.spellings.size() - 1;
  }

  absl::Status Reject(std::int64_t line, std::string_view cause,
                      std::string_view remedies) {
    if (!request_.skip_bad_rows) {
      return ErrorAt(line, absl::StrCat(cause, "; correct it", remedies,
                                        ", or set data.skip_bad_rows=true"));
    }
    bad_.Add(line, cause);
    if (request_.keep_every_row) table_.cells.Commit();
    return absl::OkStatus();
  }

  absl::Status RejectCell(const Record& row, std::size_t index) {
    const std::string_view cell = row.cells[plans_[index].position];
    const Column& column = table_.columns[index];
    const bool is_date = column.format.kind == ColumnKind::kDate;
    const int set = is_date ? request_.date_order : request_.decimal;
    const Readings readings = ReadingsOf(cell, column.format.kind);
    std::string remedies;
    if (set != kUnsettled && !readings[set] && AnyOf(readings))
      remedies = is_date ? ", change data.date_order" : ", change data.decimal";
    remedies += ", add it to data.missing";
    if (!request_.trained) {
      remedies += index == target_
                      ? ", set data.task=classification"
                      : ", name the column in data.categorical or data.drop";
    }
    return Reject(row.line, DescribeStray(cell, column), remedies);
  }

  bool KeepsTotals(std::int64_t line) {
    table_.warnings.push_back(
        absl::StrCat("line ", line, ": looks like a row of totals",
                     request_.keep_every_row ? "" : ", and is left out"));
    return request_.keep_every_row;
  }

  // A spreadsheet saves a blank row as pandas saves a row of missing values.
  void ReportEmptyRows(const EmptyRows& empty) {
    if (!request_.keep_every_row || empty.count == 0) return;
    table_.warnings.push_back(absl::StrCat(
        "no prediction is made for ", Counted(empty.count, "row"),
        " of empty cells, first at line ", empty.first_line,
        ", so later ones move up; write NA in such a row to keep it"));
  }

  void ReportLosses() {
    std::vector<std::string>& warnings = table_.warnings;
    if (bad_.count > 0) {
      warnings.push_back(absl::StrCat(
          request_.keep_every_row ? "took what is unreadable as missing in "
                                  : "skipped ",
          Counted(bad_.count, "bad row"), ", first at ", bad_.first));
    }
    if (without_values_.count > 0) {
      warnings.push_back(absl::StrCat("every value is missing in ",
                                      Counted(without_values_.count, "row"),
                                      ", first at ", without_values_.first));
    }
    if (without_target_.count > 0) {
      warnings.push_back(
          absl::StrCat("left out ", Counted(without_target_.count, "row"),
                       " with no ", Quoted(table_.columns[*target_].name),
                       ", first at ", without_target_.first));
    }
  }

  const Job& job_;
  const TableRequest& request_;
  Table table_;
  std::vector<Plan> plans_;
  // Positions in a row.
  std::vector<std::size_t> possible_codes_;
  std::vector<absl::flat_hash_map<std::string, float>> codes_;
  std::optional<std::size_t> target_;
  Faults bad_;
  Faults without_target_;
  Faults without_values_;
};

// The first rows nearly always show the formats, and then one pass is enough.
// Otherwise all rows decide.
absl::StatusOr<Table> SurveyAndLoad(const Job& job) {
  const std::vector<ColumnRequest> columns(job.columns.begin(),
                                           job.columns.end());
  const auto first_rows =
      std::clamp<std::int64_t>(200'000 / job.layout.width, 20, 2000);
  // A file of one column shows no delimiter of its own.
  const char delimiter = job.request.trained && job.layout.width == 1
                             ? job.request.trained->delimiter
                             : job.layout.delimiter;
  for (std::int64_t most_rows = first_rows;; most_rows = kAllRows) {
    bool is_whole = false;
    ABSL_ASSIGN_OR_RETURN(auto surveys, Survey(job, most_rows, &is_whole));
    absl::StatusOr<Formats> formats =
        ChooseFormats(columns, surveys, job.request, delimiter);
    surveys.clear();
    if (!is_whole && !(formats.ok() && formats->is_clear)) continue;
    ABSL_RETURN_IF_ERROR(formats.status());
    ABSL_ASSIGN_OR_RETURN(std::optional<Table> table,
                          Loader(job, *std::move(formats)).Load(!is_whole));
    if (table) return *std::move(table);
  }
}

void DescribeLayout(const Job& job, Table& table) {
  const Layout& layout = job.layout;
  table.delimiter = layout.delimiter;
  table.width = layout.names.size();
  if (layout.has_title) {
    table.notes.push_back(
        absl::StrCat("the header is on line ", layout.header_line));
  }
  const auto unnamed = std::ranges::find(layout.names, "");
  const bool is_trailing =
      std::ranges::count(layout.names, "") == layout.names.end() - unnamed;
  if (!job.request.trained && unnamed != layout.names.end()) {
    (is_trailing ? table.notes : table.warnings)
        .push_back(
            absl::StrCat("left out the columns without a name, first column ",
                         unnamed - layout.names.begin() + 1));
  }
  for (const Column& column : table.columns) {
    if (!column.format.serial_days) continue;
    table.notes.push_back(absl::StrCat("column ", Quoted(column.name),
                                       " is read as a spreadsheet's dates"));
  }
}

}  // namespace

Cells::Cells(std::size_t width)
    : width_(width), shift_(std::max(18 - std::bit_width(width), 0)) {}

float* Cells::Draft() {
  if (std::cmp_equal(rows_ >> shift_, blocks_.size())) {
    blocks_.push_back(
        std::make_unique_for_overwrite<float[]>(width_ << shift_));
  }
  return At(rows_);
}

absl::StatusOr<Table> ReadTable(const SourceOpener& open_bytes,
                                const TableRequest& request) {
  bool guessed_encoding = false;
  Job job = {.open_text = [&]() -> absl::StatusOr<ByteSource> {
               ABSL_ASSIGN_OR_RETURN(ByteSource bytes, open_bytes());
               return Decoded(std::move(bytes), request.encoding,
                              &guessed_encoding);
             },
             .request = request};
  ABSL_ASSIGN_OR_RETURN(job.layout, FindLayout(job.open_text, request));
  ABSL_ASSIGN_OR_RETURN(job.columns, SelectColumns(job.layout, request));
  ABSL_ASSIGN_OR_RETURN(Table table, SurveyAndLoad(job));
  if (table.cells.rows() == 0) {
    return absl::InvalidArgumentError(table.warnings.empty()
                                          ? "has no rows of data"
                                          : "has no rows to use: " +
                                                table.warnings.back());
  }
  DescribeLayout(job, table);
  if (guessed_encoding) {
    table.notes.emplace_back(
        "is not UTF-8, and is read as Windows-1252; data.encoding names "
        "another");
  }
  return table;
}

}  // namespace sconce::internal
