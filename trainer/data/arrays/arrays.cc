// Registers [sconce.arrays].

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/names.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/arrays/array_file.h"
#include "sconce/trainer/data/arrays/arrays.pb.h"
#include "sconce/trainer/data/arrays/identities.h"
#include "sconce/trainer/data/arrays/inputs.h"
#include "sconce/trainer/data/arrays/numbers.h"
#include "sconce/trainer/data/arrays/targets.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/drawn_splits.h"
#include "sconce/trainer/data/new_inputs.h"

namespace sconce::internal {
namespace {

constexpr std::string_view kInputNames[] = {
    "input",  "inputs",       "x",    "x_train", "train_x", "features",
    "images", "train_images", "data", "arr_0"};
constexpr std::string_view kTargetNames[] = {
    "target", "targets",      "y",    "y_train", "train_y", "label",
    "labels", "train_labels", "arr_1"};

struct Pair {
  SourcedArray inputs;
  SourcedArray targets;
};

struct Pairs {
  Pair train;
  std::optional<Pair> val;
  std::optional<Pair> test;
  // What the training pair is split by.
  std::optional<SourcedArray> groups;
  std::optional<SourcedArray> times;
};

// The name that `file` has for another split of the array `name`: "x_val" for
// "x_train" or for "x". Each of `words` is a name of that split.
std::optional<std::string> Counterpart(
    const ArrayFile& file, const std::string& name,
    std::initializer_list<std::string> words) {
  for (const std::string& word : words) {
    std::string capital = word;
    capital[0] = absl::ascii_toupper(word[0]);
    for (const std::string& other :
         {absl::StrReplaceAll(name, {{"train", word}, {"Train", capital}}),
          absl::StrCat(name, "_", word), absl::StrCat(word, "_", name)}) {
      if (other != name && file.Has(other)) return other;
    }
  }
  return std::nullopt;
}

absl::StatusOr<Pairs> ReadPairs(const ArraysConfig& config, const SplitBy& by) {
  ABSL_ASSIGN_OR_RETURN(
      const ArrayFile inputs,
      ArrayFile::Open(config.path(), config.max_unpacked_bytes()));
  ArrayFile targets = inputs;
  if (!config.target_path().empty()) {
    ABSL_ASSIGN_OR_RETURN(
        targets,
        ArrayFile::Open(config.target_path(), config.max_unpacked_bytes()));
  } else if (inputs.size() == 1 && config.target().empty()) {
    return absl::InvalidArgumentError(
        config.path() +
        ": holds one array; set target_path to the targets' file");
  }
  const auto read = [&](const std::string& input,
                        const std::string& target) -> absl::StatusOr<Pair> {
    Pair pair;
    ABSL_ASSIGN_OR_RETURN(pair.inputs, inputs.Read(input));
    ABSL_ASSIGN_OR_RETURN(pair.targets, targets.Read(target));
    if (pair.inputs.rows() == pair.targets.rows()) return pair;
    return pair.targets.Fault("has ", pair.targets.rows(), " rows, but ",
                              pair.inputs.source, " has ", pair.inputs.rows());
  };
  ABSL_ASSIGN_OR_RETURN(const std::string input,
                        inputs.Choose("input", config.input(), kInputNames));
  ABSL_ASSIGN_OR_RETURN(
      const std::string target,
      targets.Choose("target", config.target(), kTargetNames));
  Pairs pairs;
  ABSL_ASSIGN_OR_RETURN(pairs.train, read(input, target));
  const auto held_out = [&](std::initializer_list<std::string> words)
      -> absl::StatusOr<std::optional<Pair>> {
    const auto x = Counterpart(inputs, input, words);
    const auto y = Counterpart(targets, target, words);
    if (x && y) return read(*x, *y);
    if (x || y) {
      LOG(WARNING) << config.path() << ": left out " << Quoted(x ? *x : *y)
                   << ", which has no " << (x ? "targets" : "inputs");
    }
    return std::nullopt;
  };
  ABSL_ASSIGN_OR_RETURN(pairs.val,
                        held_out({"val", "valid", "validation", "dev"}));
  ABSL_ASSIGN_OR_RETURN(pairs.test, held_out({"test"}));
  for (const auto& [name, array] :
       {std::pair(by.group, &pairs.groups), {by.time, &pairs.times}}) {
    const ArrayFile& file = inputs.Has(name) ? inputs : targets;
    if (name.empty() || !file.Has(name)) continue;
    ABSL_ASSIGN_OR_RETURN(*array, file.Read(name));
  }
  return pairs;
}

// It may throw, as the next two may.
SampleIdentities Identify(const Pair& pair, const ArraysConfig& config) {
  SampleIdentities identities;
  identities.keys =
      IdentifyRows(pair.inputs, config.path(), identities.content);
  identities.classes = IdentifyRows(
      pair.targets,
      config.target_path().empty() ? config.path() : config.target_path(),
      identities.content);
  return identities;
}

SampleIdentities IdentifyForSplitting(const Pairs& pairs,
                                      const ArraysConfig& config) {
  SampleIdentities identities = Identify(pairs.train, config);
  if (!HoldsClasses(pairs.train.targets, config.task()))
    identities.classes.clear();
  if (pairs.groups.has_value()) identities.groups = HashRows(*pairs.groups);
  if (pairs.times.has_value()) {
    const at::Tensor times =
        ReadNumbers(*pairs.times, at::arange(pairs.times->rows()))
            .to(at::kDouble);
    const double* const first = times.const_data_ptr<double>();
    identities.times.assign(first, first + times.numel());
  }
  return identities;
}

absl::StatusOr<FittedData> Fit(const ArraysConfig& config, const Pairs& pairs,
                               const SplitPlan& plan, const at::Tensor& rows) {
  if (plan.fitted != nullptr && !plan.extends_fitted()) return *plan.fitted;
  ABSL_ASSIGN_OR_RETURN(
      ArrayInputs inputs,
      ArrayInputs::Create(pairs.train.inputs, config, nullptr));
  DataSpec spec = {.input_shape = inputs.shape()};
  ABSL_RETURN_IF_ERROR(
      DescribeTargets(pairs.train.targets, config.task(), rows, spec));
  if (plan.extends_fitted()) {
    const FittedData& former = *plan.fitted;
    if (spec.input_shape != former.spec.input_shape)
      return pairs.train.inputs.Fault(
          "its samples have another shape than the weights had", kRefitAdvice);
    if (config.standardize() && !former.preprocessing.tensors.contains("mean"))
      return pairs.train.inputs.Fault(
          "standardize is set, but the weights had it off", kRefitAdvice);
    InheritTargets(former.spec, spec);
    return FittedData{std::move(spec), former.preprocessing};
  }
  inputs.Fit(config, rows);
  LOG(INFO) << pairs.train.targets.source << ": "
            << (spec.num_classes > 0
                    ? absl::StrCat("classification, with ", spec.num_classes,
                                   " classes")
                    : "regression");
  return FittedData{std::move(spec), inputs.scaling()};
}

// Serves predictions too, and then has no targets.
class ArraySamples : public NewInputs {
 public:
  using Config = ArraysConfig;

  ArraySamples(ArrayInputs inputs, std::optional<ArrayTargets> targets)
      : inputs_(std::move(inputs)), targets_(std::move(targets)) {}

  static absl::StatusOr<std::shared_ptr<ArraySamples>> Create(
      const Config& config, const FittedData& fitted) {
    ABSL_ASSIGN_OR_RETURN(
        const ArrayFile file,
        ArrayFile::Open(config.path(), config.max_unpacked_bytes()));
    ABSL_ASSIGN_OR_RETURN(const std::string name,
                          file.Choose("input", config.input(), kInputNames));
    ABSL_ASSIGN_OR_RETURN(const SourcedArray array, file.Read(name));
    ABSL_ASSIGN_OR_RETURN(ArrayInputs inputs,
                          ArrayInputs::Create(array, config, &fitted));
    return std::make_shared<ArraySamples>(std::move(inputs), std::nullopt);
  }

  static absl::StatusOr<std::shared_ptr<ArraySamples>> Of(
      const Pair& pair, const Config& config, const FittedData& fitted) {
    ABSL_ASSIGN_OR_RETURN(ArrayInputs inputs,
                          ArrayInputs::Create(pair.inputs, config, &fitted));
    ABSL_ASSIGN_OR_RETURN(ArrayTargets targets,
                          ArrayTargets::Create(pair.targets, fitted.spec));
    return std::make_shared<ArraySamples>(std::move(inputs),
                                          std::move(targets));
  }

  std::int64_t size() const override { return inputs_.size(); }
  bool worth_prefetching() const override { return inputs_.is_large(); }

  TensorDict Gather(const BatchRequest& request) override {
    TensorDict batch = {{"input", inputs_.Gather(request.indices)}};
    if (targets_.has_value()) {
      batch.Set("target", targets_->Gather(request.indices));
    }
    return batch;
  }

 private:
  ArrayInputs inputs_;
  std::optional<ArrayTargets> targets_;
};
SCONCE_REGISTER(NewInputs, ArraySamples);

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
    ABSL_ASSIGN_OR_RETURN(const Pairs pairs, ReadPairs(config, plan.by));
    SampleIdentities identities = IdentifyForSplitting(pairs, config);
    const DataContent content = identities.content;
    ABSL_ASSIGN_OR_RETURN(
        const DrawnSplits drawn,
        DrawSplits(
            plan, pairs.train.inputs.rows(), std::move(identities),
            {.val = pairs.val.has_value(), .test = pairs.test.has_value()}));
    ABSL_ASSIGN_OR_RETURN(const FittedData fitted,
                          Fit(config, pairs, plan, drawn.train));
    DataSplits given;
    ABSL_ASSIGN_OR_RETURN(given.train,
                          ArraySamples::Of(pairs.train, config, fitted));
    for (const auto& [pair, split] :
         {std::pair(pairs.val, &given.val), {pairs.test, &given.test}}) {
      if (!pair.has_value()) continue;
      ABSL_ASSIGN_OR_RETURN(const auto samples,
                            ArraySamples::Of(*pair, config, fitted));
      *split = SubsetOf(samples, Identify(*pair, config).content);
    }
    return std::make_unique<ArrayData>(fitted,
                                       TakeSplits(drawn, given, content));
  }

  TensorFile scaling_;
};
SCONCE_REGISTER(DataModule, ArrayData);

}  // namespace
}  // namespace sconce::internal
