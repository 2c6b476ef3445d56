#include "sconce/trainer/data/arrays/targets.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "sconce/base/utf8.h"
#include "sconce/checkpoint/formats/names.h"
#include "sconce/trainer/data/arrays/numbers.h"
#include "sconce/trainer/data/arrays/rows.h"

namespace sconce::internal {
namespace {

constexpr std::int64_t kMostInferredClasses = 20;
constexpr std::int64_t kMostClasses = 1 << 20;
// Each has a name and moments in the DataSpec.
constexpr std::int64_t kMostTargets = 1 << 20;

std::int64_t ColumnsOf(const Array& array) {
  return array.row_bytes() / array.element_bytes;
}

// The distinct values of a column in order, and the place of each row's.
struct Labels {
  std::vector<std::string> names;
  at::Tensor places;
};

std::string StringAt(const Array& array, std::int64_t row) {
  std::string stored(array.element_bytes, '\0');
  array.CopyRows(row, 1, stored.data());
  std::string text;
  if (array.kind == ElementKind::kBytes) {
    text = ValidUtf8(stored);
  } else {
    for (std::size_t i = 0; i < stored.size(); i += sizeof(char32_t)) {
      char32_t character = 0;
      std::memcpy(&character, &stored[i], sizeof character);
      AppendCharacter(character, text);
    }
  }
  return text.substr(0, text.find_last_not_of('\0') + 1);
}

Labels StringLabels(const Array& array) {
  absl::flat_hash_map<std::string, std::int64_t> places;
  for (std::int64_t row = 0; row < array.rows(); ++row) {
    places[StringAt(array, row)];
  }
  Labels labels = {.places = at::empty({array.rows()}, at::kLong)};
  for (const auto& [name, place] : places) labels.names.push_back(name);
  std::ranges::sort(labels.names);
  for (std::size_t i = 0; i < labels.names.size(); ++i) {
    places[labels.names[i]] = i;
  }
  std::int64_t* const out = labels.places.mutable_data_ptr<std::int64_t>();
  for (std::int64_t row = 0; row < array.rows(); ++row) {
    out[row] = places[StringAt(array, row)];
  }
  return labels;
}

absl::StatusOr<Labels> LabelsOf(const SourcedArray& array) {
  if (ColumnsOf(array) != 1) {
    return array.Fault("has ", ColumnsOf(array),
                       " values in a row, but a class is one; of one-hot rows, "
                       "save argmax(1)");
  }
  if (array.holds_strings()) return StringLabels(array);
  const at::Tensor stored = ReadRows(array, at::arange(array.rows())).flatten();
  const at::Tensor whole = stored.to(at::kLong);
  if (const at::Tensor odd =
          stored.to(at::kDouble).ne(whole.to(at::kDouble)).nonzero();
      odd.numel() > 0) {
    return array.Fault("row ", odd[0].item<std::int64_t>(),
                       " is not a whole number, as a class must be");
  }
  const auto [distinct, places] =
      at::_unique(whole, /*sorted=*/true, /*return_inverse=*/true);
  Labels labels = {.places = places};
  for (const std::int64_t value : at::IntArrayRef(
           distinct.const_data_ptr<std::int64_t>(), distinct.numel())) {
    labels.names.push_back(std::to_string(value));
  }
  return labels;
}

absl::Status DescribeClasses(const SourcedArray& array, bool inferred,
                             DataSpec& spec) {
  ABSL_ASSIGN_OR_RETURN(Labels labels, LabelsOf(array));
  const std::int64_t count = std::ssize(labels.names);
  if (inferred && array.holds_integers() && count > kMostInferredClasses) {
    return array.Fault("its ", count,
                       " distinct integers may be classes or amounts; set task "
                       "to CLASSIFICATION or REGRESSION");
  }
  if (count < 2 || count > kMostClasses) {
    return array.Fault("there must be 2 to ", kMostClasses, " classes, not ",
                       count);
  }
  spec.num_classes = count;
  spec.class_names = std::move(labels.names);
  return absl::OkStatus();
}

absl::Status CheckNumbers(const SourcedArray& array) {
  if (array.holds_strings()) return array.Fault("regression needs numbers");
  if (ColumnsOf(array) <= kMostTargets) return absl::OkStatus();
  return array.Fault("a sample may have up to ", kMostTargets, " targets");
}

std::vector<double> AsVector(const at::Tensor& values) {
  const double* const first = values.const_data_ptr<double>();
  return {first, first + values.numel()};
}

}  // namespace

bool HoldsClasses(const SourcedArray& array, ArraysConfig::Task task) {
  const bool are_floats =
      array.kind == ElementKind::kFloat || array.kind == ElementKind::kBFloat;
  return task == ArraysConfig::CLASSIFICATION ||
         (task == ArraysConfig::INFER && !are_floats && ColumnsOf(array) == 1);
}

absl::Status DescribeTargets(const SourcedArray& array, ArraysConfig::Task task,
                             const at::Tensor& training_rows, DataSpec& spec) {
  const std::int64_t columns = ColumnsOf(array);
  if (HoldsClasses(array, task)) {
    return DescribeClasses(array, task == ArraysConfig::INFER, spec);
  }
  ABSL_RETURN_IF_ERROR(CheckNumbers(array));
  for (std::int64_t i = 0; i < columns; ++i) {
    spec.target_names.push_back(columns == 1 ? "target"
                                             : absl::StrCat("target_", i));
  }
  const Moments moments = MomentsOf(
      [&](const at::Tensor& rows) { return ReadNumbers(array, rows); },
      training_rows);
  spec.target_means = AsVector(moments.mean);
  spec.target_deviations = AsVector(moments.deviation);
  return absl::OkStatus();
}

absl::StatusOr<ArrayTargets> ArrayTargets::Create(SourcedArray array,
                                                  const DataSpec& spec) {
  ArrayTargets targets;
  if (spec.num_classes == 0) {
    ABSL_RETURN_IF_ERROR(CheckNumbers(array));
    if (ColumnsOf(array) != std::ssize(spec.target_names)) {
      return array.Fault("a sample has ", ColumnsOf(array),
                         " targets, but a training sample has ",
                         spec.target_names.size());
    }
    targets.array_ = std::move(array);
    return targets;
  }
  ABSL_ASSIGN_OR_RETURN(const Labels labels, LabelsOf(array));
  absl::flat_hash_map<std::string_view, std::int64_t> known;
  for (const std::string& name : spec.class_names) {
    known.emplace(name, known.size());
  }
  std::vector<std::int64_t> classes;
  for (const std::string& name : labels.names) {
    if (!known.contains(name)) {
      return array.Fault("the training data has no class ", Quoted(name));
    }
    classes.push_back(known[name]);
  }
  targets.classes_ = at::tensor(classes).index_select(0, labels.places);
  return targets;
}

at::Tensor ArrayTargets::Gather(const at::Tensor& indices) const {
  if (classes_.defined()) return classes_.index_select(0, indices);
  return ReadNumbers(array_, indices)
      .view({indices.size(0), ColumnsOf(array_)});
}

}  // namespace sconce::internal
