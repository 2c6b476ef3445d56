#ifndef SCONCE_TRAINER_STATE_SCHEDULE_LENGTHS_H_
#define SCONCE_TRAINER_STATE_SCHEDULE_LENGTHS_H_

#include <cstdint>
#include <map>
#include <optional>

#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/state.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/optim/optimizer_set.h"
#include "sconce/trainer/optim/schedule.pb.h"
#include "sconce/trainer/options/plan.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/run/find_start.h"
#include "sconce/trainer/state/training_data.h"

namespace sconce::internal {

// Gives each schedule that needs a length, and has none in the config, the
// run's. Errors are thrown.
class ScheduleLengths {
 public:
  // `resume` is null at step 0. A resumed run keeps the lengths that it had,
  // unless it will outlast them or reloads its data. It refuses raised limits
  // that would train on at almost no learning rate.
  ScheduleLengths(const ExperimentConfig& config, const TrainingData& data,
                  const ResumePoint* resume);

  // A schedule that counts epochs takes this many steps for one. It is the
  // number at the first start, so that other ranks do not move it. Without
  // epochs it is 0.
  std::int64_t steps_per_epoch() const { return steps_per_epoch_; }

  ExperimentConfig AppliedTo(ExperimentConfig config) const;

  // Works the lengths out again, once the run has reloaded its data.
  void Follow(const ExperimentConfig& config, const Plan& plan,
              const Progress& progress, OptimizerSet& optimizers);

  void Save(const Plan& plan, Checkpoint& checkpoint);

 private:
  StateRegistry State();
  std::optional<std::int64_t> LengthFor(const ScheduleConfig& schedule,
                                        const Plan& plan,
                                        const Progress& progress) const;

  std::int64_t steps_per_epoch_;
  // It has the schedules that follow the run, by their optimizer's number.
  std::map<int, std::optional<std::int64_t>> lengths_;
};

// Refuses raised limits under schedules that have decayed to nothing by
// `start`.
void CheckRateIsLeft(const ExperimentConfig& former,
                     const ExperimentConfig& config, const TrainingData& data,
                     const Progress& start, OptimizerSet& optimizers);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STATE_SCHEDULE_LENGTHS_H_
