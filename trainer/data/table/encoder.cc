#include "sconce/trainer/data/table/encoder.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/categories.h"
#include "sconce/trainer/data/table/records.h"
#include "sconce/trainer/data/table/words.h"

namespace sconce::internal {
namespace {

// Linear for ordinary values and logarithmic beyond, so that a heavy tail keeps
// its order and cannot swamp the other inputs.
double Tame(double standardised) {
  constexpr double kOrdinary = 3;
  const double excess = std::abs(standardised) - kOrdinary;
  if (excess <= 0) return standardised;
  return std::copysign(kOrdinary + std::log1p(excess), standardised);
}

}  // namespace

TableEncoder::TableEncoder(Table table, const FittedTable& fitted)
    : table_(std::move(table)) {
  absl::flat_hash_map<std::string_view, std::size_t> columns;
  for (std::size_t i = 0; i < table_.columns.size(); ++i)
    columns[table_.columns[i].name] = i;
  for (const FittedColumn& input : fitted.inputs()) {
    inputs_.push_back(Prepare(input, columns.at(input.name())));
    input_size_ += inputs_.back().size;
  }
  if (const auto found = columns.find(fitted.target().name());
      found != columns.end()) {
    target_ = Prepare(fitted.target(), found->second);
  }
}

TableEncoder::Input TableEncoder::Prepare(const FittedColumn& fitted,
                                          std::size_t column) const {
  const ColumnKind kind = table_.columns[column].format.kind;
  const int values = kind == ColumnKind::kText ? fitted.categories_size()
                                               : 1 + 2 * fitted.periods_size();
  return {.column = column,
          .kind = kind,
          .size = values + fitted.marks_missing(),
          .marks_missing = fitted.marks_missing(),
          .center = fitted.center(),
          .scale = fitted.scale(),
          .periods = {fitted.periods().begin(), fitted.periods().end()},
          .places = PlaceSpellings(table_.columns[column], fitted)};
}

absl::Status TableEncoder::CheckClasses() const {
  if (!target_ || target_->kind != ColumnKind::kText) return absl::OkStatus();
  for (std::int64_t row = 0; row < rows(); ++row) {
    const auto code =
        static_cast<std::size_t>(table_.cells.row(row)[target_->column]);
    if (target_->places[code] >= 0) continue;
    const Spelling& spelling = table_.columns[target_->column].spellings[code];
    return ErrorAt(spelling.line, "the model was not trained with the class " +
                                      Quoted(spelling.text));
  }
  return absl::OkStatus();
}

std::vector<std::string> TableEncoder::UnknownCategories() const {
  std::vector<std::string> lines;
  for (const Input& input : inputs_) {
    const auto first = std::ranges::find(input.places, -1);
    if (first == input.places.end()) continue;
    const Column& column = table_.columns[input.column];
    const Spelling& spelling = column.spellings[first - input.places.begin()];
    lines.push_back(
        absl::StrCat("column ", Quoted(column.name), " has ",
                     Counted(std::ranges::count(input.places, -1), "value"),
                     " that the model does not know and ignores, first ",
                     Quoted(spelling.text), " at line ", spelling.line));
  }
  return lines;
}

void TableEncoder::EncodeCell(const Input& input, float cell,
                              float* out) const {
  if (std::isnan(cell)) {
    if (input.marks_missing) out[input.size - 1] = 1;
  } else if (input.kind == ColumnKind::kText) {
    const int place = input.places[static_cast<std::size_t>(cell)];
    if (place >= 0) out[place] = 1;
  } else {
    *out++ = Tame((cell - input.center) / input.scale);
    for (const double period : input.periods) {
      const double day = table_.columns[input.column].format.origin + cell;
      const double angle = 2 * std::numbers::pi * day / period;
      *out++ = std::sin(angle);
      *out++ = std::cos(angle);
    }
  }
}

at::Tensor TableEncoder::EncodeTargets(
    std::span<const std::int64_t> rows) const {
  const auto cell = [&](std::int64_t row) {
    return table_.cells.row(row)[target_->column];
  };
  if (target_->kind == ColumnKind::kText) {
    at::Tensor classes = at::empty({std::ssize(rows)}, at::kLong);
    std::ranges::transform(
        rows, classes.mutable_data_ptr<std::int64_t>(), [&](std::int64_t row) {
          return target_->places[static_cast<std::size_t>(cell(row))];
        });
    return classes;
  }
  const double origin = table_.columns[target_->column].format.origin;
  at::Tensor values = at::empty({std::ssize(rows), 1}, at::kFloat);
  std::ranges::transform(rows, values.mutable_data_ptr<float>(),
                         [&](std::int64_t row) { return origin + cell(row); });
  return values;
}

TensorDict TableEncoder::Encode(const at::Tensor& rows) const {
  const at::Tensor packed = rows.contiguous();
  const std::span indices(packed.const_data_ptr<std::int64_t>(),
                          packed.numel());
  const at::Tensor values =
      at::zeros({packed.numel(), input_size_}, at::kFloat);
  auto* out = values.mutable_data_ptr<float>();
  for (const std::int64_t row : indices) {
    TORCH_CHECK(row >= 0 && row < this->rows(), "the table has no row ", row);
    const float* const cells = table_.cells.row(row);
    for (const Input& input : inputs_) {
      EncodeCell(input, cells[input.column], out);
      out += input.size;
    }
  }
  TensorDict batch = {{"input", values}};
  if (target_) batch.Set("target", EncodeTargets(indices));
  return batch;
}

}  // namespace sconce::internal
