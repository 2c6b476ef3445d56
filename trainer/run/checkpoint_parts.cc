#include "sconce/trainer/run/checkpoint_parts.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/formats/assign.h"
#include "sconce/config/load.h"
#include "sconce/trainer/options/resolve.h"

namespace sconce::internal {
namespace {

// Restores what `state` declares, and passes over the rest of the part.
void PeekAtTrainerPart(const Checkpoint& checkpoint, StateRegistry& state) {
  TORCH_CHECK(OrThrow(state.Restore(MigratedTrainerPart(checkpoint),
                                    Strictness::kLenient))
                  .missed.empty(),
              "it was not saved by the trainer");
}

RunRecord RecordIn(const Checkpoint& checkpoint) {
  RunRecord record;
  StateRegistry state;
  record.DeclareState(state);
  PeekAtTrainerPart(checkpoint, state);
  return record;
}

// In format version 1, only the `freeze` callback could freeze parameters, and
// it listed them in its own state.
std::vector<std::string> FrozenInVersion1(const Checkpoint& checkpoint) {
  const auto part = checkpoint.parts.find(kCallbacksPart);
  if (part == checkpoint.parts.end()) return {};
  std::vector<std::string> all;
  for (const std::string& name : state_internal::ValueNames(part->second)) {
    if (!name.ends_with("/frozen_until_thawed")) continue;
    std::vector<std::string> held;
    StateRegistry state;
    state.Add(name, &held);
    OrThrow(state.Restore(part->second, Strictness::kLenient));
    all.insert(all.end(), held.begin(), held.end());
  }
  return all;
}

}  // namespace

void CapturePart(const StateRegistry& state, const std::string& part,
                 Checkpoint& checkpoint) {
  TensorFile file = OrThrow(state.Capture());
  if (file.tensors.empty() && file.metadata.empty()) return;
  checkpoint.parts[part] = std::move(file);
}

void RestorePart(const Checkpoint& checkpoint, const std::string& part,
                 StateRegistry state) {
  const auto found = checkpoint.parts.find(part);
  const auto report = state.Restore(
      found == checkpoint.parts.end() ? TensorFile() : found->second);
  OrThrow(WithContext(report.status(), part));
}

void RunRecord::DeclareState(StateRegistry& state) {
  state.Add("config", &config);
  fingerprint.DeclareState(state.Scope("fingerprint"));
}

Metrics LatestMetrics::OfStep(std::int64_t step) const {
  Metrics kept = values;
  std::erase_if(kept, [&](const auto& metric) {
    return validated_step != step && metric.first.starts_with("val/");
  });
  return kept;
}

void LatestMetrics::DeclareState(StateRegistry& state) {
  state.Add("validated_step", &validated_step);
  state.Add(
      "latest_metrics",
      [this] {
        TensorDict tensors;
        for (const auto& [name, value] : values)
          tensors.Set(name, at::scalar_tensor(value, at::kDouble));
        return tensors;
      },
      [this](const TensorDict& tensors) {
        values.clear();
        for (const auto& [name, value] : tensors)
          values[name] = value.item<double>();
      });
}

void DeclareProgress(Progress& progress, StateRegistry& state) {
  state.Add("step", &progress.step);
  state.Add("epoch", &progress.epoch);
  state.Add("position", &progress.position);
}

TensorFile MigratedTrainerPart(const Checkpoint& checkpoint) {
  const auto found = checkpoint.parts.find(kTrainerPart);
  TORCH_CHECK(found != checkpoint.parts.end(),
              "it was not saved by the trainer");
  TensorFile part = found->second;
  DataFingerprint fingerprint;
  std::int64_t never = -1;
  int none = 0;
  StateRegistry added;
  fingerprint.DeclareState(added.Scope("fingerprint"));
  added.Add("ended_step", &never);
  added.Add("owed_validation", &none);
  std::vector<std::string> frozen = FrozenInVersion1(checkpoint);
  if (std::ranges::count(state_internal::ValueNames(part), "frozen") == 0)
    added.Add("frozen", &frozen);
  const TensorFile values = OrThrow(added.Capture());
  for (const auto& [name, value] : values.tensors) {
    if (!part.tensors.contains(name)) part.tensors.Set(name, value);
  }
  part.metadata.insert(values.metadata.begin(), values.metadata.end());
  return part;
}

bool IsLargePart(const std::string& part) {
  return part == kModelPart || part == kOptimizerPart ||
         part == kCallbacksPart || part == kTrainingWeightsPart ||
         part.starts_with(kExtraOptimizerPart);
}

bool IsWeightsOnly(const Checkpoint& checkpoint) {
  return !checkpoint.parts.contains(kOptimizerPart);
}

ExperimentConfig ConfigIn(const Checkpoint& checkpoint) {
  return Migrated(
      OrThrow(ParseConfig<ExperimentConfig>(RecordIn(checkpoint).config)));
}

DataFingerprint FingerprintIn(const Checkpoint& checkpoint) {
  return RecordIn(checkpoint).fingerprint;
}

Metrics MetricsIn(const Checkpoint& checkpoint) {
  LatestMetrics latest;
  StateRegistry state;
  latest.DeclareState(state);
  OrThrow(state.Restore(MigratedTrainerPart(checkpoint), Strictness::kLenient));
  return latest.OfStep(checkpoint.step);
}

Progress ProgressIn(const Checkpoint& checkpoint) {
  StateRegistry state;
  Progress progress;
  DeclareProgress(progress, state);
  PeekAtTrainerPart(checkpoint, state);
  return progress;
}

}  // namespace sconce::internal
