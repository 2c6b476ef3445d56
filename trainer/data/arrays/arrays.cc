// Registers [sconce.arrays].

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/arrays/arrays.pb.h"
#include "sconce/trainer/data/arrays/identities.h"
#include "sconce/trainer/data/arrays/inputs.h"
#include "sconce/trainer/data/arrays/numbers.h"
#include "sconce/trainer/data/arrays/sets.h"
#include "sconce/trainer/data/arrays/targets.h"
#include "sconce/trainer/data/arrays/task.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/drawn_splits.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/named_samples.h"
#include "sconce/trainer/data/new_inputs.h"
#include "sconce/trainer/data/raw_inputs.h"

namespace sconce::internal {
namespace {

// It may throw, as the next two may.
SampleIdentities Identify(const ArraySet& set, const ArraysConfig& config) {
  SampleIdentities identities;
  identities.keys = IdentifyRows(set.inputs, config.path(), identities.content);
  identities.classes = IdentifyRows(
      set.targets,
      config.target_path().empty() ? config.path() : config.target_path(),
      identities.content);
  // Rows that differ only in their masks share a key, and so a split.
  for (const auto& [name, array] : set.extras) {
    identities.content.digest = Hash(name, identities.content.digest);
    IdentifyRows(array, config.path(), identities.content);
  }
  return identities;
}

SampleIdentities IdentifyForSplitting(const ArraySets& sets,
                                      ArraysConfig::Task task,
                                      const ArraysConfig& config) {
  SampleIdentities identities = Identify(sets.train, config);
  RoundKeys(sets.train.inputs, identities.keys);
  if (task != ArraysConfig::CLASSIFICATION) identities.classes.clear();
  if (sets.groups.has_value()) identities.groups = HashRows(*sets.groups);
  if (sets.times.has_value()) {
    const at::Tensor times =
        ReadNumbers(*sets.times, at::arange(sets.times->rows()))
            .to(at::kDouble);
    const double* const first = times.const_data_ptr<double>();
    identities.times.assign(first, first + times.numel());
  }
  return identities;
}

std::string NameOfTask(const DataSpec& spec) {
  if (spec.num_classes == 0) return "regression";
  const char* name =
      spec.multi_label ? "multi-label classification" : "classification";
  if (!spec.target_shape.empty()) {
    name = spec.target_shape.size() == 1 ? "a class for each token"
                                         : "a class for each pixel";
  }
  return absl::StrCat(name, ", with ", spec.num_classes, " classes");
}

// Makes `spec` go on from that of the run whose weights a new one starts from.
absl::Status Inherit(const FittedData& former, const ArraysConfig& config,
                     const SourcedArray& inputs, DataSpec& spec) {
  const bool had_tokens = former.spec.input_kind == InputKind::kTokens;
  if (spec.input_shape != former.spec.input_shape && !had_tokens) {
    return inputs.Fault("its samples have another shape than the weights had",
                        kRefitAdvice);
  }
  if (config.standardize() && !former.preprocessing.tensors.contains("mean")) {
    return inputs.Fault("standardize is set, but the weights had it off",
                        kRefitAdvice);
  }
  if (had_tokens) {
    // The weights have an embedding for each of the former positions and ids.
    spec.input_shape = std::max(spec.input_shape, former.spec.input_shape);
    spec.vocabulary_size =
        std::max(spec.vocabulary_size, former.spec.vocabulary_size);
  }
  // A label is its column, and so cannot be kept without one.
  if (!spec.multi_label) InheritTargets(former.spec, spec);
  return absl::OkStatus();
}

absl::StatusOr<FittedData> Fit(ArraysConfig config, const ArraySets& sets,
                               ArraysConfig::Task task, const SplitPlan& plan,
                               const at::Tensor& rows) {
  if (plan.fitted != nullptr && !plan.extends_fitted()) return *plan.fitted;
  if (!config.has_tokens()) {
    config.set_tokens(plan.fitted != nullptr
                          ? plan.fitted->spec.input_kind == InputKind::kTokens
                          : HoldsTokens(sets.train, config));
  }
  ABSL_ASSIGN_OR_RETURN(ArrayInputs inputs,
                        ArrayInputs::Create(sets.train, config, nullptr));
  DataSpec spec = inputs.Describe();
  spec.vocabulary_size = inputs.VocabularySize();
  for (const std::optional<ArraySet>& set : {sets.val, sets.test}) {
    if (!set.has_value() || !config.tokens()) continue;
    ABSL_ASSIGN_OR_RETURN(const ArrayInputs held_out,
                          ArrayInputs::Create(*set, config, nullptr));
    spec.vocabulary_size =
        std::max(spec.vocabulary_size, held_out.VocabularySize());
    spec.input_shape =
        std::max(spec.input_shape, held_out.Describe().input_shape);
  }
  ABSL_RETURN_IF_ERROR(DescribeTargets(sets, config, task, rows, spec));
  if (plan.extends_fitted()) {
    ABSL_RETURN_IF_ERROR(
        Inherit(*plan.fitted, config, sets.train.inputs, spec));
  } else {
    inputs.Fit(config, rows);
  }
  ABSL_ASSIGN_OR_RETURN(const ArrayTargets targets,
                        ArrayTargets::Create(sets.train.targets, config, spec));
  targets.CountClasses(rows, spec);
  LOG(INFO) << sets.train.targets.source << ": " << NameOfTask(spec);
  return FittedData{std::move(spec), plan.extends_fitted()
                                         ? plan.fitted->preprocessing
                                         : inputs.scaling()};
}

// Serves predictions too, and then has no targets.
class ArraySamples : public NewInputs, public NamedSamples {
 public:
  using Config = ArraysConfig;

  ArraySamples(std::string name, ArrayInputs inputs,
               std::optional<ArrayTargets> targets)
      : name_(std::move(name)),
        inputs_(std::move(inputs)),
        targets_(std::move(targets)) {}

  static absl::StatusOr<std::shared_ptr<ArraySamples>> Create(
      const Config& config, const FittedData& fitted) {
    ABSL_ASSIGN_OR_RETURN(const ArraySet set, ReadNewInputs(config, fitted));
    ABSL_ASSIGN_OR_RETURN(ArrayInputs inputs,
                          ArrayInputs::Create(set, config, &fitted));
    return std::make_shared<ArraySamples>(set.name, std::move(inputs),
                                          std::nullopt);
  }

  static absl::StatusOr<std::shared_ptr<ArraySamples>> Of(
      const ArraySet& set, const Config& config, const FittedData& fitted) {
    ABSL_ASSIGN_OR_RETURN(ArrayInputs inputs,
                          ArrayInputs::Create(set, config, &fitted));
    ABSL_ASSIGN_OR_RETURN(
        ArrayTargets targets,
        ArrayTargets::Create(set.targets, config, fitted.spec));
    return std::make_shared<ArraySamples>(set.name, std::move(inputs),
                                          std::move(targets));
  }

  std::int64_t size() const override { return inputs_.size(); }
  bool worth_prefetching() const override { return inputs_.is_large(); }

  TensorDict Gather(const BatchRequest& request) override {
    TensorDict batch = inputs_.Gather(request.indices);
    if (targets_.has_value()) {
      batch.Set("target", targets_->Gather(request.indices));
    }
    return batch;
  }

  std::string SampleName(std::int64_t index) const override {
    return name_.empty() ? absl::StrCat("row ", index)
                         : absl::StrCat(name_, "[", index, "]");
  }

 private:
  std::string name_;
  ArrayInputs inputs_;
  std::optional<ArrayTargets> targets_;
};
SCONCE_REGISTER(NewInputs, ArraySamples);

struct RawArrays {
  using Config = ArraysConfig;

  static std::shared_ptr<RawInputs> Create(const Config& /*config*/,
                                           const FittedData& fitted) {
    const auto raw = std::make_shared<RawInputs>(fitted.spec);
    if (fitted.preprocessing.tensors.empty()) return raw;
    raw->encode = [scaling = fitted.preprocessing](const at::Tensor& rows) {
      return ArrayInputs::Scaled(rows.clone(), scaling);
    };
    return raw;
  }
};
SCONCE_REGISTER(RawInputs, RawArrays);

class ArrayData : public DataModule {
 public:
  using Config = ArraysConfig;

  ArrayData(const FittedData& fitted, DataSplits splits)
      : DataModule(fitted.spec, std::move(splits)),
        scaling_(fitted.preprocessing) {}

  static absl::StatusOr<std::unique_ptr<ArrayData>> Create(
      const Config& config, const SplitPlan& plan) {
    return CatchAsStatus([&] { return Load(config, plan); });
  }

  TensorFile Preprocessing() const override { return scaling_; }

 private:
  static absl::StatusOr<std::unique_ptr<ArrayData>> Load(
      const Config& config, const SplitPlan& plan) {
    ABSL_ASSIGN_OR_RETURN(const ArraySets sets, ReadSets(config, plan));
    ABSL_ASSIGN_OR_RETURN(const ArraysConfig::Task task,
                          ChooseTask(sets.train, config, plan));
    SampleIdentities identities = IdentifyForSplitting(sets, task, config);
    const DataContent content = identities.content;
    ABSL_ASSIGN_OR_RETURN(
        const DrawnSplits drawn,
        DrawSplits(
            plan, sets.train.inputs.rows(), std::move(identities),
            {.val = sets.val.has_value(), .test = sets.test.has_value()}));
    ABSL_ASSIGN_OR_RETURN(const FittedData fitted,
                          Fit(config, sets, task, plan, drawn.train));
    DataSplits given;
    ABSL_ASSIGN_OR_RETURN(given.train,
                          ArraySamples::Of(sets.train, config, fitted));
    for (const auto& [set, split] :
         {std::pair(sets.val, &given.val), {sets.test, &given.test}}) {
      if (!set.has_value()) continue;
      ABSL_ASSIGN_OR_RETURN(const auto samples,
                            ArraySamples::Of(*set, config, fitted));
      *split = SubsetOf(samples, Identify(*set, config).content);
    }
    return std::make_unique<ArrayData>(fitted,
                                       TakeSplits(drawn, given, content));
  }

  TensorFile scaling_;
};
SCONCE_REGISTER(DataModule, ArrayData);

}  // namespace
}  // namespace sconce::internal
