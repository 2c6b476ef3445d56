#ifndef SCONCE_TRAINER_PLAN_H_
#define SCONCE_TRAINER_PLAN_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "sconce/trainer/progress.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

// When a run ends, validates and logs: functions of its progress alone.
class Plan {
 public:
  explicit Plan(const TrainerConfig& config);

  // "max_epochs" or "max_steps" once that limit is reached; before, empty.
  std::string_view LimitReached(const Progress& progress) const;

  // The run's length, if it has a limit.
  std::optional<std::int64_t> TotalSteps(std::int64_t steps_per_epoch) const;

  bool ValidatesAt(const Progress& progress) const;
  bool LogsAt(const Progress& progress) const;

 private:
  std::optional<std::int64_t> max_epochs_;
  std::optional<std::int64_t> max_steps_;
  std::int64_t epochs_per_validation_;
  std::int64_t steps_per_line_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_PLAN_H_
