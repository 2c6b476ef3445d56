// All that a run is between two steps, to and from a checkpoint. Errors are
// thrown as StatusError.

#ifndef SCONCE_TRAINER_STATE_SAVE_AND_RESUME_H_
#define SCONCE_TRAINER_STATE_SAVE_AND_RESUME_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/state.h"
#include "sconce/trainer/callback.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/files/fingerprint.h"
#include "sconce/trainer/data/loader/batch_source.h"
#include "sconce/trainer/distributed/ranks.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/learner.h"
#include "sconce/trainer/logging/model_summary.h"
#include "sconce/trainer/options/plan.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/load/saved_model.h"
#include "sconce/trainer/step/loss_mean.h"

namespace sconce::internal {

// These are absent if they would be empty.
inline constexpr char kUserPart[] = "user";
inline constexpr char kDeviceRandomPart[] = "device_random";
inline constexpr char kRanksPart[] = "ranks";

inline constexpr char kCallbacksPart[] = "callbacks";

// A validation that failed, and that the next start must make first.
enum class OwedValidation : std::uint8_t {
  kNone = 0,
  kPlanned = 1,
  kOfLastStep = 2
};

struct RunState {
  ExperimentConfig config;
  // Null in one process, as `parallel` is.
  std::shared_ptr<Ranks> ranks;
  std::shared_ptr<DataModule> data;
  std::shared_ptr<Model> model;
  std::unique_ptr<Learner> learner;
  std::vector<std::shared_ptr<Callback>> callbacks;
  StateRegistry user_state;
  // Whether a Session drives it.
  bool own_loop = false;
  std::vector<std::shared_ptr<Callback>> configured_callbacks;
  std::shared_ptr<DataParallel> parallel;
  std::unique_ptr<BatchSource> feed;
  std::unique_ptr<Plan> plan;
  ModelSummary model_summary;
  // What auto_lr_find measured at this start, as CSV.
  std::string rate_curve;

  // What the run knows of its data.
  std::shared_ptr<const FittedData> fitted;
  std::shared_ptr<const SplitRecord> split;
  DataFingerprint fingerprint;
  // Null unless the fingerprint's files are still to be hashed.
  std::unique_ptr<BackgroundHasher> hasher;
  Progress progress;
  LossMean loss;
  // The last training loss that was logged, and the last validation's values.
  Metrics latest;
  // Of the best checkpoints so far, best first; negated if higher is better.
  std::vector<double> best_scores;
  std::int64_t validated_step = -1;
  // The step after which the callbacks last heard OnTrainEnd.
  std::int64_t ended_step = -1;
  OwedValidation owed_validation = OwedValidation::kNone;
  bool stop_requested = false;
  double train_seconds = 0;
  // With validation, as max_time counts.
  double elapsed_seconds = 0;
  // Set once a step, so that all of the step's decisions agree.
  bool out_of_time = false;
  // Those that callbacks have set aside until the next step, if any.
  TensorDict training_weights;
  // The count used at the first start, which later ones keep if they can.
  int threads = 1;
  // On rank 0, as GatherRankStates last left it.
  TensorFile other_ranks;
  // Keeps a stream going on from the same sample, when a change of ranks has
  // changed the length of its epochs.
  std::int64_t stream_offset = 0;
  // What a schedule that counts epochs takes for one: the plan's at the first
  // start, so that a change of ranks does not move it. Without epochs, 0.
  std::int64_t schedule_unit = 0;
  // For each optimizer, whether its schedule's length follows the run's.
  std::vector<bool> length_follows_run;
};

// As RunSummary has it, once the run is over; before, empty.
std::string_view StopReason(const RunState& run);

// The checkpoint shares the run's tensors.
Checkpoint CaptureRun(RunState& run, bool weights_only);

// Whether CaptureRun left out what resuming needs.
bool IsWeightsOnly(const Checkpoint& checkpoint);

// The config of the run that saved it.
ExperimentConfig ConfigIn(const Checkpoint& checkpoint);

// The data of the run that saved it.
DataFingerprint FingerprintIn(const Checkpoint& checkpoint);

// How far its run had come. It must hold all state.
Progress ProgressIn(const Checkpoint& checkpoint);

// What its step logged as "train/loss" and, if it was validated, as "val/...".
Metrics MetricsIn(const Checkpoint& checkpoint);
Metrics MetricsOfStep(Metrics latest, std::int64_t step,
                      std::int64_t validated_step);

// The `schedule_unit` of the run that saved it, for `run` to go on with.
std::int64_t ScheduleUnitIn(const Checkpoint& checkpoint,
                            const ExperimentConfig& former,
                            const RunState& run);

// Restores all but the config and the model, which RestoreModel makes. `former`
// is the checkpoint's config. On a branch, a schedule and callbacks whose state
// no longer fits start afresh.
void RestoreRun(const Checkpoint& checkpoint, const ExperimentConfig& former,
                bool is_branch, RunState& run);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STATE_SAVE_AND_RESUME_H_
