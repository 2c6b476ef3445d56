#include "sconce/trainer/optim/schedule.h"

#include <algorithm>

#include "sconce/base/status.h"
#include "sconce/config/slot.h"
#include "sconce/config/validate.h"
#include "sconce/registry/registry.h"

namespace sconce {

absl::StatusOr<Schedule> Schedule::FromConfig(const ScheduleConfig& config) {
  ABSL_RETURN_IF_ERROR(ValidateConfig(config));
  Schedule schedule;
  schedule.warmup_steps_ = config.warmup_steps();
  if (config.has_total_steps()) schedule.total_steps_ = config.total_steps();
  if (!HasSlotChoice(config)) return schedule;
  if (!config.has_total_steps()) {
    return absl::InvalidArgumentError(
        "total_steps must be set when the run's length is not known");
  }
  ABSL_ASSIGN_OR_RETURN(schedule.curve_, CatchAsStatus([&] {
                          return Registry<RateCurve>::Global().Create(config);
                        }));
  return schedule;
}

double Schedule::Factor(std::int64_t global_step) const {
  const std::int64_t step = total_steps_.has_value()
                                ? std::min(global_step, *total_steps_ - 1)
                                : global_step;
  if (step < warmup_steps_) {
    return static_cast<double>(step + 1) / static_cast<double>(warmup_steps_);
  }
  if (curve_ == nullptr) return 1;
  return curve_->Factor(step - warmup_steps_, *total_steps_ - warmup_steps_);
}

}  // namespace sconce
