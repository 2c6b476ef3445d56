#include "sconce/modules/weights.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "google/protobuf/text_format.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/modules/adapters/frozen_base.h"
#include "sconce/modules/adapters/lora.h"
#include "sconce/modules/find.h"
#include "sconce/modules/pretrained/published_files.h"
#include "sconce/modules/tree/complex_pairs.h"
#include "sconce/modules/tree/history.h"
#include "sconce/modules/tree/modes.h"
#include "sconce/modules/tree/rollback.h"
#include "sconce/modules/tree/row_changes.h"
#include "sconce/modules/tree/tree.h"
#include "sconce/modules/updateable.h"

namespace sconce {
namespace {

using ::google::protobuf::TextFormat;
using internal::HistoryRecord;
using internal::StepPoint;

constexpr const char* kHistoryKey = "sconce.history";
constexpr const char* kLoraScaleKey = "sconce.lora_scale";

struct WeightsName {
  std::string path;
  std::string module;
};

WeightsName Split(std::string_view weights) {
  std::error_code ignored;
  const std::size_t colon = weights.rfind(':');
  if (colon == std::string_view::npos ||
      weights.find('/', colon) != std::string_view::npos ||
      std::filesystem::exists(weights, ignored)) {
    return {.path = std::string(weights)};
  }
  return {.path = std::string(weights.substr(0, colon)),
          .module = std::string(weights.substr(colon + 1))};
}

absl::StatusOr<HistoryRecord> HistoryIn(const TensorFile& file) {
  HistoryRecord history;
  const auto found = file.metadata.find(kHistoryKey);
  if (found != file.metadata.end() &&
      !internal::ParseRecordedText(found->second, &history)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "its metadata ", kHistoryKey, " is damaged, or from a newer version"));
  }
  return history;
}

void SetHistory(const HistoryRecord& history, TensorFile& file) {
  std::string text;
  TORCH_INTERNAL_ASSERT(TextFormat::PrintToString(history, &text));
  file.metadata.erase(kHistoryKey);
  if (!text.empty()) file.metadata[kHistoryKey] = text;
}

// Other programs' files may hold anything under these keys; that counts as 0.
StepPoint PointOf(const TensorFile& file) {
  const auto number = [&](const char* key) {
    const auto found = file.metadata.find(key);
    std::int64_t value = 0;
    const bool is_number =
        found != file.metadata.end() && absl::SimpleAtoi(found->second, &value);
    return is_number ? std::max<std::int64_t>(value, 0) : 0;
  };
  return {.epoch = number("epoch"), .step = number("step")};
}

// The arguments of the last UpdateStep that the weights saw.
StepPoint LastStepOf(const TensorFile& file) {
  const StepPoint point = PointOf(file);
  return {.epoch = point.epoch,
          .step = std::max<std::int64_t>(point.step - 1, 0)};
}

// Returns the file's tensors as `targets` take them, after giving the growable
// ones among those the file's number of rows.
TensorDict PrepareToAssign(const TensorFile& file, const TensorDict& targets) {
  TensorDict sources = internal::PairsAsComplex(file.tensors, targets);
  for (const auto& [name, target] : targets) {
    const at::Tensor* const source = sources.Find(name);
    if (source != nullptr && source->defined() &&
        internal::IsGrowable(target) && source->dim() == target.dim() &&
        source->size(0) != target.size(0) &&
        source->sizes().slice(1) == target.sizes().slice(1)) {
      internal::ReplaceData(target, target.new_zeros(source->sizes()));
    }
  }
  return sources;
}

// Adapters that start from others compute what those did, whatever their alpha.
void KeepStrengthOfAdapters(torch::nn::Module& module, const TensorFile& file,
                            TensorDict& sources) {
  double former = 0;
  if (!file.metadata.contains(kLoraScaleKey) ||
      !absl::SimpleAtod(file.metadata.at(kLoraScaleKey), &former))
    return;
  for (const auto& [path, lora] : internal::LorasOf(module)) {
    const std::string name = path + ".lora.B";
    if (sources.contains(name) && former != lora->scale())
      sources.Set(name, sources.at(name) * (former / lora->scale()));
  }
}

absl::StatusOr<LoadReport> Assign(torch::nn::Module& module,
                                  const TensorFile& file,
                                  Strictness strictness) {
  ABSL_ASSIGN_OR_RETURN(const TensorDict targets,
                        internal::TargetsFor(module, file));
  TensorDict sources = PrepareToAssign(file, targets);
  KeepStrengthOfAdapters(module, file, sources);
  const auto* const published = dynamic_cast<const PublishedWeights*>(&module);
  if (published == nullptr) return AssignTensors(sources, targets, strictness);
  return internal::AssignPublished(sources, targets,
                                   published->published_layout(), strictness);
}

absl::StatusOr<LoadReport> Load(torch::nn::Module& module,
                                const TensorFile& file, Strictness strictness) {
  ABSL_ASSIGN_OR_RETURN(const HistoryRecord history, HistoryIn(file));
  ABSL_RETURN_IF_ERROR(
      internal::ReplayHistory(module, history, LastStepOf(file)));
  auto report = Assign(module, file, strictness);
  if (const StepPoint point = PointOf(file); !report.ok() && point.step > 0) {
    // They may have been saved after the next step's UpdateStep.
    UpdateTree(module, point.epoch, point.step, /*on_load_weights=*/true);
    auto second = Assign(module, file, strictness);
    if (second.ok()) report = std::move(second);
  }
  if (report.ok()) internal::ReplayLoadedStep(module, PointOf(file));
  return report;
}

// A layer that history rebuilt has skipped its own `weights`, yet no file holds
// its non-modules.
absl::Status LoadSkippedNonModules(torch::nn::Module& module) {
  for (const auto& member : internal::ListTree(internal::AsTreeNode(module))) {
    auto* const records = internal::RecordsOf(member.node.module);
    if (records == nullptr || !std::exchange(records->weights_skipped, false)) {
      continue;
    }
    ABSL_RETURN_IF_ERROR(
        WithContext(LoadWeights(*member.node.module, records->weights).status(),
                    member.path));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LoadReport> LoadWeights(torch::nn::Module& module,
                                       std::string_view weights,
                                       Strictness strictness) {
  if (const auto* published = dynamic_cast<const PublishedWeights*>(&module)) {
    ABSL_RETURN_IF_ERROR(internal::CheckPublishedSettings(
        Split(weights).path, published->published_layout()));
  }
  ABSL_ASSIGN_OR_RETURN(const TensorFile file,
                        internal::ReadNamedWeights(weights));
  auto report = internal::LoadWeightsFrom(module, file, strictness);
  ABSL_RETURN_IF_ERROR(WithContext(report.status(), weights));
  return report;
}

absl::StatusOr<LoadReport> internal::LoadWeightsFrom(torch::nn::Module& module,
                                                     const TensorFile& file,
                                                     Strictness strictness) {
  // A file without a past replays only step 0, and is checked before any tensor
  // is copied, so a large published model needs no second copy.
  const Rollback rollback(module, /*with_values=*/PointOf(file).step > 0 ||
                                      file.metadata.contains(kHistoryKey));
  auto report = CatchAsStatus([&]() -> absl::StatusOr<LoadReport> {
    ABSL_ASSIGN_OR_RETURN(LoadReport loaded, Load(module, file, strictness));
    ABSL_RETURN_IF_ERROR(LoadSkippedNonModules(module));
    return loaded;
  });
  // The first error is the one to report.
  if (!report.ok()) CatchAsStatus([&] { rollback.Restore(); }).IgnoreError();
  return report;
}

TensorFile WeightsOf(torch::nn::Module& module, std::int64_t epoch,
                     std::int64_t step) {
  TensorFile file = {
      .tensors = internal::Complex128AsPairs(
          internal::WithoutFrozenBase(module, StateDict(module))),
      .metadata = {{"epoch", absl::StrCat(epoch)},
                   {"step", absl::StrCat(step)}}};
  SetHistory(internal::HistoryOf(module), file);
  internal::NameFrozenBase(module, file);
  if (internal::BaseSourceOf(file).has_value()) {
    for (const auto& [path, lora] : internal::LorasOf(module))
      file.metadata[kLoraScaleKey] = absl::StrFormat("%.17g", lora->scale());
  }
  return file;
}

absl::StatusOr<TensorFile> internal::ReadNamedWeights(
    std::string_view weights) {
  const WeightsName name = Split(weights);
  if (name.module.empty()) return ReadAnyWeights(name.path);
  if (std::error_code ignored; !std::filesystem::exists(name.path, ignored)) {
    // The colon may have been meant as part of the path.
    return absl::NotFoundError(absl::StrCat(
        weights, ": no such file or folder, nor is there ", name.path));
  }
  const std::string prefix = name.module + ".";
  ABSL_ASSIGN_OR_RETURN(TensorFile file,
                        ReadAnyWeights(name.path, {.prefix = prefix}));
  const absl::StatusOr<HistoryRecord> history = HistoryIn(file);
  ABSL_RETURN_IF_ERROR(WithContext(history.status(), name.path));
  SetHistory(HistoryUnder(*history, name.module), file);
  return file;
}

std::optional<std::string> internal::BaseOfAdapters(std::string_view weights) {
  // A published model's folder is not read just to ask.
  std::error_code ignored;
  if (weights.empty() ||
      std::filesystem::exists(std::filesystem::path(weights) / "config.json",
                              ignored))
    return std::nullopt;
  const absl::StatusOr<TensorFile> file = ReadNamedWeights(weights);
  if (!file.ok() || !BaseSourceOf(*file).has_value()) return std::nullopt;
  // They are a run, its model.safetensors, or one of its checkpoints.
  for (const char* const up : {".", "..", "../.."}) {
    std::string kept = (std::filesystem::absolute(weights) / up / kKeptBase)
                           .lexically_normal();
    if (std::filesystem::exists(kept, ignored)) return kept;
  }
  return BaseSourceOf(*file);
}

absl::Status internal::RestoreWeights(torch::nn::Module& module,
                                      const TensorFile& file) {
  return CatchAsStatus([&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const HistoryRecord history, HistoryIn(file));
    const StepPoint last = LastStepOf(file);
    ABSL_RETURN_IF_ERROR(ReplayHistory(module, history, last));
    ABSL_RETURN_IF_ERROR(LoadSkippedNonModules(module));
    ABSL_ASSIGN_OR_RETURN(const TensorDict targets, TargetsFor(module, file));
    ABSL_RETURN_IF_ERROR(
        AssignTensors(PrepareToAssign(file, targets), targets).status());
    UpdateTree(module, last.epoch, last.step, /*on_load_weights=*/true);
    const std::set<std::string> frozen(history.frozen().begin(),
                                       history.frozen().end());
    for (const auto& [name, parameter] : FindParameters(module)) {
      parameter.set_requires_grad(!frozen.contains(name));
    }
    SetModes(module,
             {history.in_eval_mode().begin(), history.in_eval_mode().end()});
    return absl::OkStatus();
  });
}

}  // namespace sconce
