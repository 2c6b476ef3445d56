#include "sconce/trainer/data/table/encoder.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/categories.h"
#include "sconce/trainer/data/table/targets.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

// Linear for ordinary values and logarithmic beyond, so that a heavy tail keeps
// its order and cannot swamp the other inputs.
double Tame(double standardised) {
  constexpr double kOrdinary = TableEncoder::kOrdinary;
  const double excess = std::abs(standardised) - kOrdinary;
  if (excess <= 0) return standardised;
  return std::copysign(kOrdinary + std::log1p(excess), standardised);
}

}  // namespace

TableEncoder::TableEncoder(Table table, const FittedTable& fitted)
    : table_(std::move(table)), multi_label_(fitted.multi_label()) {
  absl::flat_hash_map<std::string_view, std::size_t> columns;
  for (std::size_t i = 0; i < table_.columns.size(); ++i)
    columns[table_.columns[i].name] = i;
  for (const FittedColumn& input : fitted.inputs()) {
    inputs_.push_back(Prepare(input, columns.at(input.name())));
    input_size_ += inputs_.back().size;
  }
  if (!table_.columns[0].is_target) return;
  for (const FittedColumn& target : TargetsOf(fitted)) {
    const Column& column = table_.columns[targets_.size()];
    if (column.remainder) target_type_ = at::kDouble;
    if (column.format.kind == ColumnKind::kText && !multi_label_)
      target_type_ = at::kLong;
    targets_.push_back(Prepare(target, targets_.size()));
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
  for (const Input& target : targets_) {
    const Column& column = table_.columns[target.column];
    if (multi_label_ && target.kind != ColumnKind::kText &&
        column.summary.binary != column.summary.count) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the label ", Quoted(column.name), " has other values than 0 and 1"));
    }
    if (std::ranges::count(target.places, -1) == 0) continue;
    // The row of such a spelling may have been left out.
    for (std::int64_t row = 0; row < cells().rows(); ++row) {
      const auto code =
          static_cast<std::size_t>(cells().row(row)[target.column]);
      if (target.places[code] >= 0) continue;
      return ErrorAt(column.spellings[code].place,
                     "the model was not trained with the class " +
                         Quoted(column.spellings[code].text));
    }
  }
  return absl::OkStatus();
}

void TableEncoder::CountClasses(RowFilter is_training, DataSpec& spec) const {
  spec.class_counts.assign(spec.num_classes, 0);
  spec.counted_samples = 0;
  for (std::int64_t row = 0; row < cells().rows(); ++row) {
    if (!is_training(row)) continue;
    ++spec.counted_samples;
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      const auto value =
          static_cast<std::int64_t>(TargetIn(cells().row(row), targets_[i]));
      if (multi_label_) {
        spec.class_counts[i] += value;
      } else {
        ++spec.class_counts.at(value);
      }
    }
  }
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
                     Quoted(spelling.text), " at ", spelling.place));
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

double TableEncoder::TargetIn(const float* cells, const Input& target) const {
  return target.kind == ColumnKind::kText
             ? target.places[static_cast<std::size_t>(cells[target.column])]
             : table_.columns[target.column].ValueIn(cells, target.column);
}

TensorDict TableEncoder::Encode(
    std::int64_t count,
    absl::FunctionRef<const float*(std::int64_t)> row_at) const {
  const at::Tensor inputs = at::zeros({count, input_size_}, at::kFloat);
  auto* out = inputs.mutable_data_ptr<float>();
  std::vector<double> values;
  values.reserve(count * targets_.size());
  for (std::int64_t i = 0; i < count; ++i) {
    const float* const cells = row_at(i);
    for (const Input& input : inputs_) {
      EncodeCell(input, cells[input.column], out);
      out += input.size;
    }
    for (const Input& target : targets_)
      values.push_back(TargetIn(cells, target));
  }
  TensorDict batch = {{"input", inputs}};
  if (targets_.empty()) return batch;
  const at::Tensor targets =
      target_type_ == at::kLong
          ? at::empty({count}, at::kLong)
          : at::empty({count, std::ssize(targets_)}, target_type_);
  if (target_type_ == at::kLong) {
    std::ranges::copy(values, targets.mutable_data_ptr<std::int64_t>());
  } else if (target_type_ == at::kDouble) {
    std::ranges::copy(values, targets.mutable_data_ptr<double>());
  } else {
    std::ranges::copy(values, targets.mutable_data_ptr<float>());
  }
  batch.Set("target", targets);
  return batch;
}

}  // namespace sconce::internal
