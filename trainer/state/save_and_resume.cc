#include "sconce/trainer/state/save_and_resume.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/config/diff.h"
#include "sconce/config/load.h"
#include "sconce/config/print.h"
#include "sconce/modules/find.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/options/resume_rules.h"
#include "sconce/trainer/load/saved_model.h"

namespace sconce::internal {
namespace {

constexpr char kOptimizerPart[] = "optimizer";
// These are absent if they would be empty, and from the first release's runs.
constexpr char kClockPart[] = "clock";
constexpr char kStreamPart[] = "stream";
constexpr char kSchedulePart[] = "schedule";
constexpr char kLearnerPart[] = "learner";
constexpr char kTrainingWeightsPart[] = "training_weights";

std::string OptimizerPart(std::size_t index) {
  return index == 0 ? kOptimizerPart
                    : absl::StrCat("extra_optimizer_", index - 1);
}

StateRegistry ClockState(RunState& run) {
  StateRegistry state;
  state.Add("elapsed_seconds", &run.elapsed_seconds);
  return state;
}

StateRegistry StreamState(RunState& run) {
  StateRegistry state;
  state.Add("offset", &run.stream_offset);
  return state;
}

StateRegistry ScheduleState(std::int64_t& unit) {
  StateRegistry state;
  state.Add("steps_per_epoch", &unit);
  return state;
}

// A stream's epoch is a number of batches of all ranks.
void RestoreStream(const Checkpoint& checkpoint, const ExperimentConfig& former,
                   RunState& run) {
  if (run.data->splits().stream == nullptr) return;
  if (checkpoint.parts.contains(kStreamPart))
    RestorePart(checkpoint, kStreamPart, StreamState(run));
  const std::int64_t samples = run.feed->epoch().samples.value_or(0);
  const std::int64_t former_samples =
      samples / ShareCount(run.config.trainer()) * ShareCount(former.trainer());
  run.stream_offset += run.progress.epoch * (former_samples - samples);
  // Such a position starts the next epoch.
  if (samples > 0 && run.progress.position >= samples)
    run.stream_offset += run.progress.position - samples;
  run.feed->set_stream_offset(run.stream_offset);
}

StateRegistry LearnerState(RunState& run) {
  StateRegistry state;
  run.learner->DeclareState(state);
  return state;
}

// Named for the kind of device, so that another kind passes over it.
StateRegistry DeviceRandom(const RunState& run) {
  StateRegistry state;
  const at::Device device = run.data->device();
  if (device.is_cpu()) return state;
  state.Add(
      c10::DeviceTypeName(device.type(), /*lower_case=*/true),
      [device] { return DeviceRandomState(device); },
      [device](const at::Tensor& saved) {
        SetDeviceRandomState(device, saved);
      });
  return state;
}

StateRegistry CallbacksState(RunState& run) {
  StateRegistry state;
  for (std::size_t i = 0; i < run.configured_callbacks.size(); ++i) {
    StateRegistry scope = state.Scope(absl::StrCat(i));
    run.configured_callbacks[i]->DeclareState(scope);
  }
  return state;
}

bool SameSchedule(const ExperimentConfig& a, const ExperimentConfig& b) {
  return std::ranges::all_of(
      DiffConfigs(a.schedule(), b.schedule()),
      [](const ConfigChange& change) { return change.path == "total_steps"; });
}

// Their state fits neither other callbacks, nor other rates, nor a run that
// goes on after they stopped it.
bool CallbacksGoOn(const ExperimentConfig& former, const RunState& run) {
  const auto same = [](const auto& a, const auto& b) {
    return DiffConfigs(a, b).empty();
  };
  const ExperimentConfig& config = run.config;
  return !run.stop_requested && same(former.optimizer(), config.optimizer()) &&
         SameSchedule(former, config) &&
         former.trainer().stochastic_weight_avg() ==
             config.trainer().stochastic_weight_avg() &&
         std::ranges::equal(former.trainer().callbacks(),
                            config.trainer().callbacks(), same);
}

// A `freeze` callback that starts afresh would never thaw them.
void ThawWhatCallbacksHeld(const Checkpoint& checkpoint, int callbacks,
                           Model& model) {
  const auto part = checkpoint.parts.find(kCallbacksPart);
  for (int i = 0; i < callbacks && part != checkpoint.parts.end(); ++i) {
    std::vector<std::string> held;
    StateRegistry state;
    state.Add(absl::StrCat(i, "/frozen_until_thawed"), &held);
    OrThrow(state.Restore(part->second, Strictness::kLenient));
    for (const auto& [name, parameter] : FindParameters(model)) {
      if (std::ranges::count(held, name) > 0) parameter.set_requires_grad(true);
    }
  }
}

// A branch's main schedule may be another, with other state or none.
void RestoreLearner(const Checkpoint& checkpoint,
                    const ExperimentConfig& former, RunState& run) {
  const auto members = run.learner->optimizers().members();
  for (std::size_t i = 0; i < members.size(); ++i) {
    const auto part = checkpoint.parts.find(OptimizerPart(i));
    TORCH_CHECK(part != checkpoint.parts.end(), "it has no ", OptimizerPart(i));
    OrThrow(WithContext(members[i].optimizer->Restore(part->second.tensors),
                        part->first));
  }
  if (SameSchedule(former, run.config)) {
    RestorePart(checkpoint, kLearnerPart, LearnerState(run));
  } else if (checkpoint.parts.contains(kLearnerPart)) {
    StateRegistry main_schedule = LearnerState(run).Scope("schedules/0");
    const TensorFile fresh = OrThrow(main_schedule.Capture());
    OrThrow(LearnerState(run).Restore(checkpoint.parts.at(kLearnerPart),
                                      Strictness::kLenient));
    OrThrow(main_schedule.Restore(fresh));
  }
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

void DeclareProgress(Progress& progress, StateRegistry& state) {
  state.Add("step", &progress.step);
  state.Add("epoch", &progress.epoch);
  state.Add("position", &progress.position);
}

// What a checkpoint of weights alone says too.
void DeclareOrigin(std::string& config, DataFingerprint& fingerprint,
                   RunState& run, StateRegistry& state) {
  state.Add("config", &config);
  fingerprint.DeclareState(state.Scope("fingerprint"));
  state.Add("validated_step", &run.validated_step);
  DeclareMetrics(run.latest, state);
}

// Adds the names that format version 1 lacks, with values that say nothing.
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
  const TensorFile values = OrThrow(added.Capture());
  for (const auto& [name, value] : values.tensors) {
    if (!part.tensors.contains(name)) part.tensors.Set(name, value);
  }
  part.metadata.insert(values.metadata.begin(), values.metadata.end());
  return part;
}

// These names are part of the format: a new one needs a migration.
void DeclareTrainer(RunState& run, StateRegistry& state) {
  DeclareProgress(run.progress, state);
  state.Add("best_scores", &run.best_scores);
  state.Add("ended_step", &run.ended_step);
  state.Add(
      "owed_validation",
      [&run] { return static_cast<int>(run.owed_validation); },
      [&run](int owed) {
        run.owed_validation = static_cast<OwedValidation>(owed);
      });
  state.Add("stop_requested", &run.stop_requested);
  state.Add("train_seconds", &run.train_seconds);
  state.Add("threads", &run.threads);
  state.Add("random/cpu", RandomState, SetRandomState);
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
  TORCH_CHECK(OrThrow(state.Restore(MigratedTrainerPart(checkpoint),
                                    Strictness::kLenient))
                  .missed.empty(),
              "it was not saved by the trainer");
}

}  // namespace

std::string_view StopReason(const RunState& run) {
  const TrainerConfig& config = run.config.trainer();
  const bool may_stop = MinimaMet(config, run.progress);
  if (run.stop_requested && may_stop) return "requested";
  const std::string_view limit = LimitReached(config, run.progress);
  return limit.empty() && run.out_of_time && may_stop ? "max_time" : limit;
}

Checkpoint CaptureRun(RunState& run, bool weights_only) {
  Checkpoint checkpoint = CaptureModel(*run.model, run.progress);
  StateRegistry state;
  std::string config = PrintConfig(run.config);
  if (run.hasher != nullptr) run.fingerprint.hashed = run.hasher->progress();
  DeclareOrigin(config, run.fingerprint, run, state);
  if (!weights_only) {
    DeclareTrainer(run, state);
    const auto members = run.learner->optimizers().members();
    for (std::size_t i = 0; i < members.size(); ++i) {
      checkpoint.parts[OptimizerPart(i)].tensors =
          members[i].optimizer->State();
    }
    // Otherwise it is of no use, and a part is a file to write and to sync.
    if (!run.config.trainer().max_time().empty())
      CapturePart(ClockState(run), kClockPart, checkpoint);
    CapturePart(DeviceRandom(run), kDeviceRandomPart, checkpoint);
    CapturePart(LearnerState(run), kLearnerPart, checkpoint);
    CapturePart(CallbacksState(run), kCallbacksPart, checkpoint);
    if (!run.training_weights.empty())
      checkpoint.parts[kTrainingWeightsPart].tensors = run.training_weights;
    CapturePart(run.user_state, kUserPart, checkpoint);
    if (run.stream_offset != 0)
      CapturePart(StreamState(run), kStreamPart, checkpoint);
    if (run.schedule_unit != run.plan->StepsPerEpoch().value_or(0))
      CapturePart(ScheduleState(run.schedule_unit), kSchedulePart, checkpoint);
    if (!run.other_ranks.tensors.empty())
      checkpoint.parts[kRanksPart] = run.other_ranks;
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
  auto config = OrThrow(ParseConfig<ExperimentConfig>(text));
  MigrateStoredConfig(config);
  return config;
}

DataFingerprint FingerprintIn(const Checkpoint& checkpoint) {
  StateRegistry state;
  DataFingerprint fingerprint;
  fingerprint.DeclareState(state.Scope("fingerprint"));
  PeekAtTrainerPart(checkpoint, state);
  return fingerprint;
}

Progress ProgressIn(const Checkpoint& checkpoint) {
  StateRegistry state;
  Progress progress;
  DeclareProgress(progress, state);
  PeekAtTrainerPart(checkpoint, state);
  return progress;
}

Metrics MetricsIn(const Checkpoint& checkpoint) {
  Metrics latest;
  std::int64_t validated_step = -1;
  StateRegistry state;
  state.Add("validated_step", &validated_step);
  DeclareMetrics(latest, state);
  OrThrow(state.Restore(MigratedTrainerPart(checkpoint), Strictness::kLenient));
  return MetricsOfStep(std::move(latest), checkpoint.step, validated_step);
}

Metrics MetricsOfStep(Metrics latest, std::int64_t step,
                      std::int64_t validated_step) {
  if (validated_step != step)
    std::erase_if(latest, [](const auto& metric) {
      return metric.first.starts_with("val/");
    });
  return latest;
}

std::int64_t ScheduleUnitIn(const Checkpoint& checkpoint,
                            const ExperimentConfig& former,
                            const RunState& run) {
  std::int64_t unit = run.plan->StepsPerEpoch().value_or(0);
  if (checkpoint.parts.contains(kSchedulePart)) {
    RestorePart(checkpoint, kSchedulePart, ScheduleState(unit));
  } else if (ShareCount(former.trainer()) != ShareCount(run.config.trainer())) {
    const Plan plan(former.trainer(), BatchSource(run.data, former, 0).epoch());
    unit = plan.StepsPerEpoch().value_or(0);
  }
  return unit;
}

void RestoreRun(const Checkpoint& checkpoint, const ExperimentConfig& former,
                bool is_branch, RunState& run) {
  ReplayData(checkpoint, *run.data);
  RestoreLearner(checkpoint, former, run);
  if (checkpoint.parts.contains(kTrainingWeightsPart)) {
    run.training_weights = checkpoint.parts.at(kTrainingWeightsPart).tensors;
  }
  RestorePart(checkpoint, kUserPart, run.user_state);
  // Last, since it has the random state. The run keeps its own config and
  // fingerprint.
  StateRegistry state;
  std::string former_config;
  DataFingerprint former_fingerprint;
  DeclareOrigin(former_config, former_fingerprint, run, state);
  DeclareTrainer(run, state);
  OrThrow(WithContext(state.Restore(MigratedTrainerPart(checkpoint)).status(),
                      kTrainerPart));
  RestoreStream(checkpoint, former, run);

  if (!is_branch || CallbacksGoOn(former, run)) {
    RestorePart(checkpoint, kCallbacksPart, CallbacksState(run));
  } else {
    ThawWhatCallbacksHeld(checkpoint, former.trainer().callbacks_size(),
                          *run.model);
    // A request that no callback of the config can have made stands.
    if (!former.trainer().callbacks().empty()) run.stop_requested = false;
  }
  if (checkpoint.parts.contains(kDeviceRandomPart)) {
    OrThrow(WithContext(DeviceRandom(run)
                            .Restore(checkpoint.parts.at(kDeviceRandomPart),
                                     Strictness::kLenient)
                            .status(),
                        kDeviceRandomPart));
  }
  run.elapsed_seconds = run.train_seconds;
  if (checkpoint.parts.contains(kClockPart))
    RestorePart(checkpoint, kClockPart, ClockState(run));
}

}  // namespace sconce::internal
