// Names the parts of a run's checkpoint, which docs/checkpoint-format.md lists,
// and reads one without its run. Errors are thrown as StatusError.

#ifndef SCONCE_TRAINER_RUN_CHECKPOINT_PARTS_H_
#define SCONCE_TRAINER_RUN_CHECKPOINT_PARTS_H_

#include <cstdint>
#include <string>

#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/checkpoint/state.h"
#include "sconce/trainer/data/files/fingerprint.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/progress.h"

namespace sconce::internal {

inline constexpr char kTrainerPart[] = "trainer";
inline constexpr char kOptimizerPart[] = "optimizer";
// A number follows it.
inline constexpr char kExtraOptimizerPart[] = "extra_optimizer_";
// These are absent if they would be empty.
inline constexpr char kCallbacksPart[] = "callbacks";
inline constexpr char kClockPart[] = "clock";
inline constexpr char kDeviceRandomPart[] = "device_random";
inline constexpr char kLearnerPart[] = "learner";
inline constexpr char kModelStatePart[] = "model_state";
inline constexpr char kRanksPart[] = "ranks";
inline constexpr char kSchedulePart[] = "schedule";
inline constexpr char kStreamPart[] = "stream";
inline constexpr char kTrainingWeightsPart[] = "training_weights";
inline constexpr char kUserPart[] = "user";

// Whether the part is as large as the model, so that under fsdp no rank may
// read it outside Strategy::WithPaging.
bool IsLargePart(const std::string& part);

// The first adds `state` to `checkpoint` unless it is empty. The second
// restores it strictly.
void CapturePart(const StateRegistry& state, const std::string& part,
                 Checkpoint& checkpoint);
void RestorePart(const Checkpoint& checkpoint, const std::string& part,
                 StateRegistry state);

// What the trainer's part says of its run, even in a checkpoint of weights
// alone.
struct RunRecord {
  // The config is kept as text.
  std::string config;
  DataFingerprint fingerprint;

  void DeclareState(StateRegistry& state);
};

// The last training loss that was logged, and the last validation's values.
struct LatestMetrics {
  Metrics values;
  std::int64_t validated_step = -1;

  // Leaves out the validation's values, unless they are that step's.
  Metrics OfStep(std::int64_t step) const;
  void DeclareState(StateRegistry& state);
};

void DeclareProgress(Progress& progress, StateRegistry& state);

// Returns the trainer's part, with the names that format version 1 lacks.
TensorFile MigratedTrainerPart(const Checkpoint& checkpoint);

// Whether it lacks what resuming needs.
bool IsWeightsOnly(const Checkpoint& checkpoint);

// These return what the run had when it saved the checkpoint.
ExperimentConfig ConfigIn(const Checkpoint& checkpoint);
DataFingerprint FingerprintIn(const Checkpoint& checkpoint);
Metrics MetricsIn(const Checkpoint& checkpoint);
Progress ProgressIn(const Checkpoint& checkpoint);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_CHECKPOINT_PARTS_H_
