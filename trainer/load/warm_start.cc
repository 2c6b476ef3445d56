#include "sconce/trainer/load/warm_start.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/context.h"
#include "sconce/base/file_system.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/formats/assign.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/checkpoint/run_result.h"
#include "sconce/config/slot.h"
#include "sconce/modules/data_spec.h"
#include "sconce/modules/find.h"
#include "sconce/modules/pretrained/published_files.h"
#include "sconce/modules/tree/skip_weights.h"
#include "sconce/modules/weights.h"
#include "sconce/trainer/data/data.pb.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/files/fingerprint.h"
#include "sconce/trainer/data/fitted_data.h"
#include "sconce/trainer/data/split_plan.h"
#include "sconce/trainer/load/named_axis.h"
#include "sconce/trainer/load/run_data.h"
#include "sconce/trainer/load/trained_model.h"
#include "sconce/trainer/options/set_fields.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/run/find_start.h"
#include "sconce/trainer/run/fitted_file.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/samples_file.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;

// The run that wrote `weights` or, away from any, the trainer's checkpoint that
// they are. Empty for other weights.
fs::path OriginOf(const std::string& weights) {
  if (fs::path run = RunThatWrote(weights); !run.empty()) return run;
  const bool is_ours =
      ReadCheckpoint(LocalFileSystem(), weights, {.parts = {kTrainerPart}})
          .ok();
  return is_ours ? weights : "";
}

// The origins of every `weights` in `config`, whole or as "RUN:module".
void CollectRuns(const google::protobuf::Message& config,
                 std::set<fs::path>& runs) {
  ForEachSetField(config, [&](const auto& owner, const auto& field) {
    if (field.name() != "weights" || field.is_repeated() ||
        field.cpp_type() != google::protobuf::FieldDescriptor::CPPTYPE_STRING)
      return;
    const std::string weights = owner.GetReflection()->GetString(owner, &field);
    const fs::path run = OriginOf(weights);
    runs.insert(run.empty() ? OriginOf(weights.substr(0, weights.rfind(':')))
                            : run);
  });
  runs.erase(fs::path());
}

// The run's config is searched and not parsed, since this program may lack some
// of its components.
bool HadThisKindOfData(const fs::path& run_dir, const DataConfig& data) {
  constexpr std::uint64_t kMostBytes = 64 << 20;
  return absl::StrContains(
      OrThrow(ReadFile(LocalFileSystem(), run_dir / kConfigName, kMostBytes)),
      absl::StrCat("\n  [", OrThrow(SlotChoice(data))->full_name(), "] {"));
}

// A run of format version 1 has no record, and nor has a lone checkpoint, but
// their data can give it again. Null if that data is gone, or has changed. It
// adds to `origins` those that the record does not cover.
std::shared_ptr<const SplitRecord> RecordOf(const fs::path& origin,
                                            std::set<fs::path>& origins) {
  FileSystem& files = LocalFileSystem();
  const bool is_run = LooksLikeRun(files, origin);
  const std::optional<RunSamples> samples =
      is_run ? ReadSamples(files, origin) : std::nullopt;
  const auto fitted = is_run ? ReadFittedData(files, origin) : nullptr;
  if (samples.has_value() && fitted != nullptr && fitted->format_version > 1)
    return samples->record;
  std::shared_ptr<const SplitRecord> record =
      samples.has_value() ? samples->record : nullptr;
  CatchAsStatus([&] {
    const Checkpoint lone =
        is_run
            ? Checkpoint()
            : OrThrow(ReadCheckpoint(files, origin, {.parts = {kTrainerPart}}));
    const ExperimentConfig config =
        is_run ? StoredConfig(files, origin).value_or(ExperimentConfig())
               : ConfigIn(lone);
    CollectRuns(config.model(), origins);
    if (samples.has_value()) return;
    const std::optional<DataFingerprint> former =
        is_run ? LastFingerprint(files, origin) : FingerprintIn(lone);
    LoadedData data = LoadData(config, HistoryOfRun(files, origin, former));
    if (!former.has_value() || (HasSameSamples(*former, data.fingerprint) &&
                                former->SplitsAlike(data.fingerprint)))
      record = data.split;
  }).IgnoreError();
  return record;
}

std::vector<std::string> Numbered(std::int64_t count) {
  std::vector<std::string> names;
  names.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) names.push_back(absl::StrCat(i));
  return names;
}

std::vector<std::string> OutputNames(const DataSpec& spec) {
  if (spec.num_classes == 0) return spec.target_names;
  return spec.class_names.empty() ? Numbered(spec.num_classes)
                                  : spec.class_names;
}

// `named` is null if the inputs have no names but their numbers.
std::vector<std::string> InputNames(const NamedInputs* named,
                                    const FittedData& fitted) {
  std::vector<std::string> names =
      named != nullptr ? named->InputNames(fitted) : std::vector<std::string>();
  return names.empty() ? Numbered(fitted.spec.vocabulary_size) : names;
}

DataSpec WithOneMoreOutput(DataSpec spec) {
  if (spec.num_classes > 0) ++spec.num_classes;
  for (auto* const names : {&spec.class_names, &spec.target_names}) {
    if (!names->empty()) names->emplace_back();
  }
  for (auto* const values : {&spec.target_means, &spec.target_deviations}) {
    if (!values->empty()) values->push_back(1);
  }
  if (!spec.class_counts.empty()) spec.class_counts.push_back(1);
  return spec;
}

DataSpec WithOneMoreInput(DataSpec spec) {
  ++(spec.vocabulary_size > 0 ? spec.vocabulary_size : spec.input_shape.at(0));
  return spec;
}

// Gives `saved` the buffers in which a Regressor keeps its targets' scaling, as
// far as `fresh` has them.
TensorDict WithTargetScalingOf(const TensorDict& fresh,
                               const TensorDict& saved) {
  const auto is_scaling = [](const std::string& name) {
    return name == "target_mean" || name == "target_deviation";
  };
  TensorDict merged;
  for (const auto& [name, tensor] : saved) {
    if (!is_scaling(name)) merged.Set(name, tensor);
  }
  for (const auto& [name, tensor] : fresh) {
    if (is_scaling(name)) merged.Set(name, tensor.clone());
  }
  return merged;
}

// Empty if the config fixes the size that `spec` changes.
TensorDict TensorsFor(ExperimentConfig config, const DataSpec& spec) {
  // Its class weights are for the true number of classes.
  config.mutable_model()->clear_loss();
  if (config.model().has_lora()) config.mutable_model()->clear_weights();
  const SkipWeights skip;
  TensorDict tensors;
  CatchAsStatus([&] {
    tensors = StateDict(*BuildModel(config, spec));
  }).IgnoreError();
  return tensors;
}

}  // namespace

DataHistory WarmStartHistory(const ExperimentConfig& config, Console& console) {
  DataHistory history;
  InContext("model.weights", [&] {
    std::set<fs::path> runs;
    CollectRuns(config.model(), runs);
    const fs::path whole = RunThatWrote(config.model().weights());
    const auto former = std::make_shared<SplitRecord>();
    for (std::set<fs::path> done; !runs.empty();) {
      const fs::path run = runs.extract(runs.begin()).value();
      if (!done.insert(run).second) continue;
      if ((history.warm_start == nullptr || run == whole) &&
          LooksLikeRun(LocalFileSystem(), run) &&
          HadThisKindOfData(run, config.data())) {
        history.warm_start = ReadFittedData(LocalFileSystem(), run);
        if (run == whole && !config.data().refit_preprocessing())
          history.fitted = history.warm_start;
      }
      const std::shared_ptr<const SplitRecord> record = RecordOf(run, runs);
      if (record == nullptr) {
        console.Warn(
            absl::StrCat(run.string(),
                         ": has no record of its samples, and its data is gone "
                         "or has changed, "
                         "so a held-out sample may be one that it trained on"));
        continue;
      }
      std::ranges::copy(record->keys, std::back_inserter(former->keys));
      std::ranges::copy(record->splits, std::back_inserter(former->splits));
      std::ranges::copy(record->trained_before,
                        std::back_inserter(former->trained_before));
      history.split.former = former;
    }
    if (whole.empty() && config.data().refit_preprocessing())
      console.Warn(
          "data.refit_preprocessing is idle, since model.weights names no "
          "whole run");
  });
  return history;
}

std::shared_ptr<Model> BuildNewModel(const ExperimentConfig& config,
                                     const DataModule& data) {
  const std::string& weights = config.model().weights();
  const fs::path run = RunThatWrote(weights);
  const auto former =
      run.empty() ? nullptr : ReadFittedData(LocalFileSystem(), run);
  const DataSpec& spec = data.spec();
  if (former == nullptr) return BuildModel(config, spec);
  // A whole run's weights are the base of new adapters, so they come first.
  if (config.model().has_lora() && !BaseOfAdapters(weights).has_value()) {
    const SkipWeights replaced_by_the_base;
    return BuildModel(config, spec);
  }

  const auto* const named = HadThisKindOfData(run, config.data())
                                ? dynamic_cast<const NamedInputs*>(&data)
                                : nullptr;
  const NamedAxis inputs(InputNames(named, *former),
                         InputNames(named, {spec, data.Preprocessing()}));
  const NamedAxis outputs(OutputNames(former->spec), OutputNames(spec));
  const TensorDict wider = inputs.has_changed()
                               ? TensorsFor(config, WithOneMoreInput(spec))
                               : TensorDict();
  const TensorDict taller = outputs.has_changed()
                                ? TensorsFor(config, WithOneMoreOutput(spec))
                                : TensorDict();

  ExperimentConfig without_weights = config;
  without_weights.mutable_model()->set_weights(
      config.model().has_lora() ? BaseOfAdapters(weights).value_or("") : "");
  std::shared_ptr<Model> model = [&] {
    const HeadsWillBeFilled quiet;
    return BuildModel(without_weights, spec);
  }();
  InContext(absl::StrCat("model: weights: ", weights), [&] {
    TensorFile file = OrThrow(ReadNamedWeights(weights));
    const TensorDict fresh = StateDict(*model);
    // A new input starts with no effect, so that the model computes what it
    // did.
    inputs.Rearrange(fresh, wider, /*new_are_zero=*/spec.vocabulary_size == 0,
                     file.tensors);
    outputs.Rearrange(fresh, taller, /*new_are_zero=*/false, file.tensors);
    if (spec.target_means != former->spec.target_means ||
        spec.target_deviations != former->spec.target_deviations) {
      file.tensors = WithTargetScalingOf(fresh, file.tensors);
    }
    OrThrow(LoadWeightsFrom(*model, file, Strictness::kStrict));
  });
  return model;
}

}  // namespace sconce::internal
