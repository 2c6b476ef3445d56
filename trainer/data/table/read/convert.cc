#include "sconce/trainer/data/table/read/convert.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/read/survey.h"
#include "sconce/trainer/data/table/values/dates.h"
#include "sconce/trainer/data/table/values/numbers.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();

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

Summary Summarize(std::span<const float> values, std::size_t first,
                  std::size_t stride) {
  Summary summary;
  for (std::size_t i = first; i < values.size(); i += stride) {
    const float value = values[i];
    if (std::isnan(value)) continue;
    ++summary.count;
    summary.sum += value;
    summary.least = std::min(summary.least, value);
    summary.most = std::max(summary.most, value);
    summary.binary +=
        static_cast<int>(value == 0) | static_cast<int>(value == 1);
  }
  return summary;
}

class Converter {
 public:
  Converter(const ShardChunk& chunk, const Conversion& conversion)
      : chunk_(chunk),
        conversion_(conversion),
        request_(conversion.request),
        codes_(conversion.columns.size()) {
    result_.words.resize(codes_.size());
    for (std::size_t i = 0; i < codes_.size(); ++i) {
      const Column& column = conversion.columns[i];
      const std::size_t position = chunk.shard->positions[i];
      if (position == SelectedColumn::kAbsent) continue;
      plans_.push_back({.index = i,
                        .position = position,
                        .origin = column.format.origin,
                        .convention = column.format.convention,
                        .is_plain = column.format.kind == ColumnKind::kNumber &&
                                    !column.remainder});
    }
    if (!request_.missing.empty() ||
        !std::ranges::all_of(plans_, &Plan::is_plain))
      return;
    conventions_.assign(chunk.shard->width, kDecimalPoint);
    numbers_.resize(chunk.shard->width);
    for (const Plan& plan : plans_)
      conventions_[plan.position] = plan.convention;
  }

  ConvertedChunk Run() && {
    const std::size_t width = conversion_.row_width;
    std::vector<float>& values = result_.values;
    while (result_.bad_rows == 0 || request_.skip_bad_rows) {
      const std::size_t used = result_.lines.size() * width;
      if (used == values.size()) values.resize(2 * used + width, kMissing);
      if (AddNumbers(&values[used])) continue;
      const absl::StatusOr<const Record*> row = chunk_.rows->Next();
      if (!row.ok()) result_.error = chunk_.shard->Blame(row.status());
      if (!row.ok() || *row == nullptr) break;
      if (result_.first_line == 0) result_.first_line = (*row)->line;
      if (Add(**row, &values[used])) result_.lines.push_back((*row)->line);
      if (result_.contradicts) break;
    }
    values.resize(result_.lines.size() * width);
    for (std::size_t i = 0; i < codes_.size(); ++i)
      result_.summaries.push_back(Summarize(values, i, width));
    return std::move(result_);
  }

 private:
  // What the inner loop needs of a column.
  struct Plan {
    std::size_t index;
    std::size_t position;
    double origin;
    int convention;
    bool is_plain;
  };

  // Returns false if the next row needs the general way.
  bool AddNumbers(float* values) {
    if (conventions_.empty()) return false;
    const std::int64_t line =
        chunk_.rows->NextNumbers(conventions_, numbers_.data());
    if (line == 0) return false;
    for (const Plan& plan : plans_)
      values[plan.index] = numbers_[plan.position] - plan.origin;
    if (result_.first_line == 0) result_.first_line = line;
    result_.lines.push_back(line);
    return true;
  }

  // Returns whether the row is kept.
  bool Add(const Record& row, float* values) {
    if (!row.problem.empty()) return Reject(row.line, row.problem, "");
    const bool has_own_missing = !request_.missing.empty();
    const Plan* stray = nullptr;
    for (const Plan& plan : plans_) {
      const std::string_view cell = row.cells[plan.position];
      if (plan.is_plain && !(has_own_missing &&
                             IsMissing(cell, ColumnKind::kNumber, request_))) {
        if (const auto value = ParsePlainNumber(cell, plan.convention)) {
          values[plan.index] = *value - plan.origin;
          continue;
        }
      }
      if (!ConvertOther(cell, plan.index, row.line, values) && stray == nullptr)
        stray = &plan;
    }
    if (conversion_.is_tentative && (stray != nullptr || ShowsCodes(row))) {
      result_.contradicts = true;
      return false;
    }
    return stray == nullptr ||
           RejectCell(row.cells[stray->position], stray->index, row.line);
  }

  bool ShowsCodes(const Record& row) const {
    return std::ranges::any_of(conversion_.possible_codes, [&](std::size_t i) {
      return IsPadded(row.cells[chunk_.shard->positions[i]]);
    });
  }

  // Returns false if the cell is unreadable.
  bool ConvertOther(std::string_view cell, std::size_t index, std::int64_t line,
                    float* values) {
    const Column& column = conversion_.columns[index];
    const CellFormat& format = column.format;
    values[index] = kMissing;
    if (format.kind == ColumnKind::kText)
      return ConvertText(cell, index, line, values[index]);
    if (IsMissing(cell, format.kind, request_)) return true;
    const std::optional<double> value = ParseValue(cell, format);
    if (!value) return IsMissing(Tidy(cell), format.kind, request_);
    values[index] = *value - format.origin;
    if (column.remainder)
      values[*column.remainder] = *value - format.origin - values[index];
    return true;
  }

  bool ConvertText(std::string_view cell, std::size_t index, std::int64_t line,
                   float& value) {
    if (cell.empty()) return true;
    auto& codes = codes_[index];
    if (const auto found = codes.find(cell); found != codes.end()) {
      value = found->second;
      return true;
    }
    if (conversion_.requested[index].has_numbered_classes &&
        !AnyOf(ParseQuantity(cell).readings)) {
      return IsMissing(Tidy(cell), ColumnKind::kNumber, request_);
    }
    value = codes[cell] = result_.words[index].size();
    result_.words[index].push_back({std::string(cell), line});
    return true;
  }

  // Returns whether the row is kept all the same.
  bool Reject(std::int64_t line, std::string cause, std::string remedies) {
    if (result_.bad_rows++ == 0) {
      result_.first_bad_line = line;
      result_.cause = std::move(cause);
      result_.remedies = std::move(remedies);
    }
    return request_.keep_every_row;
  }

  bool RejectCell(std::string_view cell, std::size_t index, std::int64_t line) {
    const Column& column = conversion_.columns[index];
    const bool is_date = column.format.kind == ColumnKind::kDate;
    const int set = is_date ? request_.date_order : request_.decimal;
    const Readings readings = ReadingsOf(cell, column.format.kind);
    std::string remedies;
    if (set != kUnsettled && !readings[set] && AnyOf(readings))
      remedies = is_date ? ", change data.date_order" : ", change data.decimal";
    remedies += ", add it to data.missing";
    if (!request_.trained) {
      remedies += column.is_target
                      ? ", set data.task=classification"
                      : ", name the column in data.categorical or data.drop";
    }
    return Reject(line, DescribeStray(cell, column), std::move(remedies));
  }

  const ShardChunk& chunk_;
  const Conversion& conversion_;
  const TableRequest& request_;
  std::vector<Plan> plans_;
  // Of the file's columns. They are empty unless all that are read hold
  // numbers.
  std::vector<int> conventions_;
  std::vector<double> numbers_;
  std::vector<absl::flat_hash_map<std::string, float>> codes_;
  ConvertedChunk result_;
};

}  // namespace

ConvertedChunk Convert(const ShardChunk& chunk, const Conversion& conversion) {
  return Converter(chunk, conversion).Run();
}

}  // namespace sconce::internal
