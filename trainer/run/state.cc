#include "sconce/trainer/run/state.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/config/print.h"
#include "sconce/trainer/random_state.h"
#include "sconce/trainer/run/saved_model.h"

namespace sconce::internal {
namespace {

constexpr char kOptimizerPart[] = "optimizer";
constexpr char kUserPart[] = "user";

void DeclareFingerprint(DataFingerprint& fingerprint, StateRegistry& state) {
  state.Add("fingerprint/sizes", &fingerprint.sizes);
  state.Add("fingerprint/crc32c", &fingerprint.crc32c);
}

void DeclareMetrics(Metrics& metrics, StateRegistry& state) {
  state.Add(
      "latest_metrics",
      [&metrics] {
        TensorDict values;
        for (const auto& [name, value] : metrics) {
          values.Set(name, at::scalar_tensor(value, at::kDouble));
        }
        return values;
      },
      [&metrics](const TensorDict& values) {
        metrics.clear();
        for (const auto& [name, value] : values) {
          metrics[name] = value.item<double>();
        }
      });
}

// Only these are numbered, so that others may come and go.
bool HasState(Callback& callback) {
  StateRegistry declared;
  callback.DeclareState(declared);
  return !OrThrow(declared.Restore({}, Strictness::kLenient)).missed.empty();
}

// These names are part of the format: a new one needs a migration.
void DeclareTrainer(RunState& run, StateRegistry& state) {
  state.Add("step", &run.progress.step);
  state.Add("epoch", &run.progress.epoch);
  state.Add("position", &run.progress.position);
  state.Add("best_scores", &run.best_scores);
  state.Add("validated_step", &run.validated_step);
  state.Add("stop_requested", &run.stop_requested);
  state.Add("train_seconds", &run.train_seconds);
  state.Add("threads", &run.threads);
  state.Add("random/cpu", RandomState, SetRandomState);
  DeclareMetrics(run.latest, state);
  run.loss.DeclareState(state.Scope("loss"));
  DeclareTreeState(*run.data, state.Scope("data"));
  int with_state = 0;
  for (const auto& callback : run.callbacks) {
    if (!HasState(*callback)) continue;
    StateRegistry scope =
        state.Scope(absl::StrCat("given_callbacks/", with_state++));
    callback->DeclareState(scope);
  }
}

// Restores what `state` declares, and passes over the rest of the part.
void PeekAtTrainerPart(const Checkpoint& checkpoint, StateRegistry& state) {
  const auto found = checkpoint.parts.find(kTrainerPart);
  TORCH_CHECK(found != checkpoint.parts.end() &&
                  OrThrow(state.Restore(found->second, Strictness::kLenient))
                      .missed.empty(),
              "it was not saved by the trainer");
}

}  // namespace

Checkpoint CaptureRun(RunState& run, bool weights_only) {
  Checkpoint checkpoint = CaptureModel(*run.model, run.progress);
  StateRegistry state;
  std::string config = PrintConfig(run.config);
  state.Add("config", &config);
  DeclareFingerprint(run.fingerprint, state);
  if (!weights_only) {
    DeclareTrainer(run, state);
    checkpoint.parts[kOptimizerPart].tensors = run.learner->optimizer().State();
    CapturePart(run.user_state, kUserPart, checkpoint);
  }
  CapturePart(state, kTrainerPart, checkpoint);
  return checkpoint;
}

bool IsWeightsOnly(const Checkpoint& checkpoint) {
  return !checkpoint.parts.contains(kOptimizerPart);
}

ExperimentConfig ConfigIn(const Checkpoint& checkpoint) {
  StateRegistry state;
  std::string text;
  state.Add("config", &text);
  PeekAtTrainerPart(checkpoint, state);
  return OrThrow(ParseConfig<ExperimentConfig>(text));
}

DataFingerprint FingerprintIn(const Checkpoint& checkpoint) {
  StateRegistry state;
  DataFingerprint fingerprint;
  DeclareFingerprint(fingerprint, state);
  PeekAtTrainerPart(checkpoint, state);
  return fingerprint;
}

void RestoreRun(const Checkpoint& checkpoint, RunState& run) {
  ReplayData(checkpoint, *run.data);
  OrThrow(WithContext(run.learner->optimizer().Restore(
                          checkpoint.parts.at(kOptimizerPart).tensors),
                      kOptimizerPart));
  RestorePart(checkpoint, kUserPart, run.user_state);
  // Last, since it has the random state. The run keeps its own config and
  // fingerprint.
  StateRegistry state;
  std::string former_config;
  DataFingerprint former_fingerprint;
  state.Add("config", &former_config);
  DeclareFingerprint(former_fingerprint, state);
  DeclareTrainer(run, state);
  RestorePart(checkpoint, kTrainerPart, state);
}

}  // namespace sconce::internal
