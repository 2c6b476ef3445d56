#include "sconce/trainer/data/arrays/task.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "sconce/trainer/data/arrays/inputs.h"
#include "sconce/trainer/data/arrays/numbers.h"

namespace sconce::internal {
namespace {

using Task = ArraysConfig::Task;

constexpr std::int64_t kMostInferredClasses = 20;

struct Bits {
  // Whether all values are 0 or 1, and both occur.
  bool are_all = false;
  bool are_one_hot = true;
};

Bits BitsOf(const SourcedArray& array) {
  Bits bits;
  double ones = 0;
  bits.are_all =
      ForEachPart(array, at::arange(array.rows()),
                  [&](const at::Tensor& rows) {
                    const at::Tensor values =
                        ReadNumbers(array, rows).view({rows.size(0), -1});
                    const at::Tensor sums =
                        values.sum(1, /*keepdim=*/false, at::kDouble);
                    ones += sums.sum().item<double>();
                    bits.are_one_hot =
                        bits.are_one_hot && sums.eq(1).all().item<bool>();
                    return (values.eq(0) | values.eq(1)).all().item<bool>();
                  }) &&
      ones > 0 && ones < static_cast<double>(array.rows() * array.columns());
  return bits;
}

bool HasFewValues(const SourcedArray& array) {
  at::Tensor seen = at::empty({0}, at::kLong);
  return ForEachPart(
      array, at::arange(array.rows()), [&](const at::Tensor& rows) {
        seen = std::get<0>(at::_unique(
            at::cat({seen, ReadWholeNumbers(array, rows).flatten()})));
        return seen.numel() <= kMostInferredClasses;
      });
}

absl::Status Doubt(const SourcedArray& targets, const char* what,
                   const char* task) {
  return targets.Fault("its integers may be ", what,
                       " or amounts; set task to ", task, " or REGRESSION");
}

absl::StatusOr<Task> Infer(const ArraySet& set, const ArraysConfig& config,
                           const DataSpec* former) {
  const SourcedArray& targets = set.targets;
  if (targets.holds_strings()) return ArraysConfig::CLASSIFICATION;
  const std::vector<std::int64_t> shape = TargetShapeOf(targets);
  if (shape.empty() && !targets.holds_floats()) {
    if (HasFewValues(targets)) return ArraysConfig::CLASSIFICATION;
    return Doubt(targets, "classes", "CLASSIFICATION");
  }
  ABSL_ASSIGN_OR_RETURN(const ArrayInputs inputs,
                        ArrayInputs::Create(set, config, nullptr));
  const DataSpec spec = inputs.Describe();
  if (!targets.holds_floats() && set.inputs.holds_integers() &&
      shape.size() == 1 && shape == spec.input_shape) {
    if (spec.input_kind == InputKind::kTokens)
      return ArraysConfig::TOKEN_CLASSIFICATION;
    if (!config.has_tokens()) {
      return Doubt(targets, "a class for each token, labels",
                   "TOKEN_CLASSIFICATION, MULTI_LABEL, CLASSIFICATION");
    }
  }
  const Bits bits = BitsOf(targets);
  // Zeros and ones fit several tasks, of which the weights have learnt one.
  if (bits.are_all && former != nullptr &&
      (former->multi_label ||
       std::ssize(former->target_names) == targets.columns())) {
    return TaskOf(*former);
  }
  if (shape.size() == 2 && spec.input_shape.size() >= 2 &&
      std::equal(shape.begin(), shape.end(), spec.input_shape.end() - 2) &&
      (bits.are_all || !targets.holds_floats())) {
    if (bits.are_all || HasFewValues(targets))
      return ArraysConfig::SEGMENTATION;
    return Doubt(targets, "a class for each pixel", "SEGMENTATION");
  }
  if (!bits.are_all || shape.size() > 1) return ArraysConfig::REGRESSION;
  return shape.empty() || bits.are_one_hot ? ArraysConfig::CLASSIFICATION
                                           : ArraysConfig::MULTI_LABEL;
}

}  // namespace

absl::StatusOr<Task> ChooseTask(const ArraySet& train,
                                const ArraysConfig& config,
                                const SplitPlan& plan) {
  const DataSpec* const spec =
      plan.fitted != nullptr ? &plan.fitted->spec : nullptr;
  if (spec != nullptr && !plan.extends_fitted()) return TaskOf(*spec);
  if (config.task() != ArraysConfig::INFER) return config.task();
  return Infer(train, config, spec);
}

Task TaskOf(const DataSpec& spec) {
  if (spec.num_classes == 0) return ArraysConfig::REGRESSION;
  if (spec.multi_label) return ArraysConfig::MULTI_LABEL;
  if (spec.target_shape.empty()) return ArraysConfig::CLASSIFICATION;
  return spec.target_shape.size() == 1 ? ArraysConfig::TOKEN_CLASSIFICATION
                                       : ArraysConfig::SEGMENTATION;
}

std::vector<std::int64_t> TargetShapeOf(const SourcedArray& targets) {
  std::vector<std::int64_t> shape(targets.shape.begin() + 1,
                                  targets.shape.end());
  std::erase(shape, 1);
  return shape;
}

}  // namespace sconce::internal
