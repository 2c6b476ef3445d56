// When a run ends, validates and logs: functions of its progress alone.

#ifndef SCONCE_TRAINER_OPTIONS_PLAN_H_
#define SCONCE_TRAINER_OPTIONS_PLAN_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "sconce/trainer/progress.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

// "max_epochs" or "max_steps" once that limit is reached; before, empty.
std::string_view LimitReached(const TrainerConfig& config,
                              const Progress& progress);

// Whether a request to stop may take effect.
bool MinimaMet(const TrainerConfig& config, const Progress& progress);

struct EpochSize {
  std::int64_t batch_size = 1;
  // Nothing for an endless stream.
  std::optional<std::int64_t> samples;

  std::optional<std::int64_t> batches() const {
    if (!samples.has_value()) return std::nullopt;
    return (*samples + batch_size - 1) / batch_size;
  }
};

struct PlannedStep {
  // It is the accumulation group's size, which an epoch's end cuts short.
  std::int64_t batches = 1;
  Progress after;
  // By the intervals. A last step validates anyway.
  bool validates = false;
  bool logs = false;
};

class Plan {
 public:
  // Throws StatusError if val_check_interval does not fit the epoch.
  Plan(TrainerConfig config, EpochSize epoch);

  // The step that follows `progress`.
  PlannedStep Next(const Progress& progress) const;

  // Each is known if the run has a limit and, but for the first, epochs.
  std::optional<std::int64_t> TotalSteps() const;
  // The same for a run that has come to `progress`, perhaps by epochs of
  // another length. It is `progress.step` or less if the run is over.
  std::optional<std::int64_t> LastStep(const Progress& progress) const;
  // A last epoch that max_steps cuts short counts.
  std::optional<std::int64_t> TotalEpochs() const;

  // In the first epoch, if the data have epochs.
  std::optional<std::int64_t> StepsPerEpoch() const;

  // The epoch of the step that follows `step` finished ones.
  std::int64_t EpochOfStep(std::int64_t step) const;

 private:
  std::int64_t AccumulationIn(std::int64_t epoch) const;
  std::int64_t StepsIn(std::int64_t epoch) const;
  std::int64_t StepsBefore(std::int64_t epoch) const;
  bool ValidatesAfter(std::int64_t epoch, std::int64_t first_batch,
                      std::int64_t batches) const;

  TrainerConfig config_;
  EpochSize epoch_;
  // 0 if only the last step validates.
  std::int64_t batches_per_validation_ = 0;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIONS_PLAN_H_
