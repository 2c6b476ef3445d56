#include "sconce/trainer/data/arrays/targets.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "sconce/base/status.h"
#include "sconce/base/utf8.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/trainer/data/arrays/numbers.h"
#include "sconce/trainer/data/arrays/task.h"
#include "sconce/trainer/data/sample_identities.h"

namespace sconce::internal {
namespace {

constexpr std::int64_t kMostClasses = 1 << 20;
// Each has a name and moments in the DataSpec.
constexpr std::int64_t kMostTargets = 1 << 20;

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

std::vector<std::string> Numbered(std::int64_t count) {
  std::vector<std::string> names;
  names.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) names.push_back(absl::StrCat(i));
  return names;
}

Labels OneHotLabels(const SourcedArray& array) {
  std::vector<at::Tensor> places;
  ForEachPart(array, at::arange(array.rows()), [&](const at::Tensor& rows) {
    const at::Tensor values = ReadNumbers(array, rows).flatten(1);
    CheckRows(array, rows,
              values.eq(1).sum(1).eq(1) & values.ne(0).sum(1).eq(1),
              " is neither one class nor one-hot; set task to MULTI_LABEL, "
              "TOKEN_CLASSIFICATION, SEGMENTATION or REGRESSION");
    places.push_back(values.argmax(1));
    return true;
  });
  return {.names = Numbered(array.columns()), .places = at::cat(places)};
}

absl::StatusOr<Labels> LabelsOf(const SourcedArray& array) {
  if (array.columns() > 1) {
    if (array.holds_strings() || array.columns() > kMostClasses) {
      return array.Fault("has ", array.columns(),
                         " values in a row, but a class is one");
    }
    return OneHotLabels(array);
  }
  if (array.holds_strings()) return StringLabels(array);
  const at::Tensor whole =
      ReadWholeNumbers(array, at::arange(array.rows())).flatten();
  const auto [distinct, places] =
      at::_unique(whole, /*sorted=*/true, /*return_inverse=*/true);
  Labels labels = {.places = places};
  for (const std::int64_t value : at::IntArrayRef(
           distinct.const_data_ptr<std::int64_t>(), distinct.numel())) {
    labels.names.push_back(std::to_string(value));
  }
  return labels;
}

absl::Status CheckNumbers(const SourcedArray& array) {
  if (array.holds_strings()) return array.Fault("this task needs numbers");
  if (array.columns() <= kMostTargets) return absl::OkStatus();
  return array.Fault("a sample may have up to ", kMostTargets, " targets");
}

absl::Status CheckPositions(const SourcedArray& array,
                            ArraysConfig::Task task) {
  const bool is_mask = task == ArraysConfig::SEGMENTATION;
  if (TargetShapeOf(array).size() == (is_mask ? 2 : 1)) return absl::OkStatus();
  return array.Fault(ArraysConfig::Task_Name(task), " needs targets of ",
                     is_mask ? "[samples, height, width]" : "[samples, length]",
                     "; of one-hot classes, save the argmax");
}

std::optional<std::int64_t> IgnoreIndexOf(const ArraysConfig& config) {
  return config.has_ignore_index() ? std::optional(config.ignore_index())
                                   : std::nullopt;
}

// A token's class is its own number, since models give some numbers a meaning.
absl::StatusOr<std::vector<std::string>> ClassesByPosition(
    const ArraySets& sets, const ArraysConfig& config,
    ArraysConfig::Task task) {
  const bool is_mask = task == ArraysConfig::SEGMENTATION;
  const std::size_t most = is_mask ? MaskClasses::kMost + 1 : kMostClasses;
  std::set<std::int64_t> values;
  for (const std::optional<ArraySet>& set :
       {std::optional(sets.train), sets.val, sets.test}) {
    if (!set.has_value()) continue;
    const SourcedArray& array = set->targets;
    ABSL_RETURN_IF_ERROR(CheckPositions(array, task));
    ForEachPart(array, at::arange(array.rows()), [&](const at::Tensor& rows) {
      const at::Tensor distinct =
          std::get<0>(at::_unique(ReadWholeNumbers(array, rows)));
      for (const std::int64_t value : at::IntArrayRef(
               distinct.const_data_ptr<std::int64_t>(), distinct.numel())) {
        if (value >= 0) values.insert(value);
      }
      return values.size() <= most;
    });
  }
  const SourcedArray& array = sets.train.targets;
  if (is_mask) {
    auto names = MaskClasses::Names(values, IgnoreIndexOf(config));
    ABSL_RETURN_IF_ERROR(WithContext(names.status(), array.source));
    return names;
  }
  if (config.has_ignore_index()) values.erase(config.ignore_index());
  if (values.empty() || *values.rbegin() >= kMostClasses) {
    return array.Fault("the classes must be from 0 to ", kMostClasses - 1);
  }
  return Numbered(*values.rbegin() + 1);
}

std::vector<double> AsVector(const at::Tensor& values) {
  const double* const first = values.const_data_ptr<double>();
  return {first, first + values.numel()};
}

absl::Status DescribeQuantities(const SourcedArray& array,
                                const at::Tensor& training_rows,
                                DataSpec& spec) {
  ABSL_RETURN_IF_ERROR(CheckNumbers(array));
  for (std::int64_t i = 0; i < array.columns(); ++i) {
    spec.target_names.push_back(
        array.columns() == 1 ? "target" : absl::StrCat("target_", i));
  }
  const Moments moments = MomentsOf(
      [&](const at::Tensor& rows) { return ReadNumbers(array, rows); },
      training_rows);
  spec.target_means = AsVector(moments.mean);
  spec.target_deviations = AsVector(moments.deviation);
  return absl::OkStatus();
}

bool IsByPosition(ArraysConfig::Task task) {
  return task == ArraysConfig::SEGMENTATION ||
         task == ArraysConfig::TOKEN_CLASSIFICATION;
}

}  // namespace

absl::Status DescribeTargets(const ArraySets& sets, const ArraysConfig& config,
                             ArraysConfig::Task task,
                             const at::Tensor& training_rows, DataSpec& spec) {
  const SourcedArray& array = sets.train.targets;
  if (config.has_ignore_index() && !IsByPosition(task)) {
    return array.Fault(
        "ignore_index is set, but these are not classes of pixels or tokens");
  }
  if (task == ArraysConfig::REGRESSION) {
    return DescribeQuantities(array, training_rows, spec);
  }
  if (IsByPosition(task)) {
    ABSL_ASSIGN_OR_RETURN(spec.class_names,
                          ClassesByPosition(sets, config, task));
    spec.target_shape = TargetShapeOf(array);
  } else if (task == ArraysConfig::MULTI_LABEL) {
    ABSL_RETURN_IF_ERROR(CheckNumbers(array));
    spec.class_names = Numbered(array.columns());
    spec.multi_label = true;
  } else {
    ABSL_ASSIGN_OR_RETURN(Labels labels, LabelsOf(array));
    if (std::ranges::count(labels.names, "-100") > 0)
      return array.Fault("-100 stands for no class; remove those samples");
    spec.class_names = std::move(labels.names);
  }
  spec.num_classes = std::ssize(spec.class_names);
  if (spec.num_classes >= 2 && spec.num_classes <= kMostClasses) {
    return absl::OkStatus();
  }
  return array.Fault("there must be 2 to ", kMostClasses, " classes, not ",
                     spec.num_classes);
}

absl::StatusOr<ArrayTargets> ArrayTargets::Create(const SourcedArray& array,
                                                  const ArraysConfig& config,
                                                  const DataSpec& spec) {
  ArrayTargets targets;
  targets.array_ = array;
  targets.task_ = TaskOf(spec);
  if (targets.task_ == ArraysConfig::CLASSIFICATION) {
    ABSL_RETURN_IF_ERROR(targets.ReadClasses(spec));
    return targets;
  }
  if (IsByPosition(targets.task_)) {
    ABSL_RETURN_IF_ERROR(CheckPositions(array, targets.task_));
    targets.by_position_ = MaskClasses(spec.class_names, IgnoreIndexOf(config));
  } else {
    ABSL_RETURN_IF_ERROR(CheckNumbers(array));
    const std::int64_t wanted =
        spec.multi_label ? spec.num_classes : std::ssize(spec.target_names);
    if (array.columns() != wanted) {
      return array.Fault("a sample has ", array.columns(),
                         " targets, but a training sample has ", wanted);
    }
  }
  // A bad label is found before training, if that is cheap.
  if (spec.num_classes > 0 && array.bytes.size() <= kMostBytesHashedAtStart) {
    ForEachPart(array, at::arange(array.rows()), [&](const at::Tensor& rows) {
      return targets.Gather(rows).defined();
    });
  }
  return targets;
}

absl::Status ArrayTargets::ReadClasses(const DataSpec& spec) {
  ABSL_ASSIGN_OR_RETURN(const Labels labels, LabelsOf(array_));
  absl::flat_hash_map<std::string_view, std::int64_t> known;
  for (const std::string& name : spec.class_names) {
    known.emplace(name, known.size());
  }
  std::vector<std::int64_t> classes;
  for (const std::string& name : labels.names) {
    if (!known.contains(name)) {
      return array_.Fault("the training data has no class ", Quoted(name));
    }
    classes.push_back(known[name]);
  }
  classes_ = at::tensor(classes).index_select(0, labels.places);
  return absl::OkStatus();
}

at::Tensor ArrayTargets::Gather(const at::Tensor& indices) const {
  if (classes_.defined()) return classes_.index_select(0, indices);
  if (IsByPosition(task_)) {
    std::vector<std::int64_t> shape = TargetShapeOf(array_);
    shape.insert(shape.begin(), indices.size(0));
    at::Tensor classes = ReadWholeNumbers(array_, indices).view(shape);
    OrThrow(WithContext(
        by_position_.Convert({classes.mutable_data_ptr<std::int64_t>(),
                              static_cast<std::size_t>(classes.numel())}),
        array_.source));
    return classes;
  }
  at::Tensor values =
      ReadNumbers(array_, indices).view({indices.size(0), array_.columns()});
  if (task_ == ArraysConfig::REGRESSION) return values;
  CheckRows(
      array_, indices, (values.eq(0) | values.eq(1)).all(1),
      " holds something else than 0 and 1, which multi-label targets are");
  return values.to(at::kFloat);
}

void ArrayTargets::CountClasses(const at::Tensor& training_rows,
                                DataSpec& spec) const {
  if (spec.num_classes == 0) return;
  at::Tensor counts = at::zeros({spec.num_classes}, at::kLong);
  ForEachPart(array_, training_rows, [&](const at::Tensor& rows) {
    const at::Tensor targets = Gather(rows);
    counts += spec.multi_label ? targets.to(at::kLong).sum(0)
                               : targets.masked_select(targets >= 0)
                                     .bincount({}, spec.num_classes);
    return true;
  });
  const std::int64_t* const first = counts.const_data_ptr<std::int64_t>();
  spec.class_counts.assign(first, first + spec.num_classes);
  spec.counted_samples = training_rows.size(0);
}

}  // namespace sconce::internal
