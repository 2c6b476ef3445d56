#include "sconce/trainer/optim/schedule.h"

#include <algorithm>

#include "sconce/base/status.h"
#include "sconce/config/slot.h"
#include "sconce/config/validate.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

// Null if `config` chooses none.
absl::StatusOr<std::shared_ptr<RateCurve>> BuildCurve(
    const ScheduleConfig& config) {
  if (!HasSlotChoice(config)) return nullptr;
  return CatchAsStatus(
      [&] { return Registry<RateCurve>::Global().Create(config); });
}

}  // namespace

absl::StatusOr<Schedule> Schedule::FromConfig(const ScheduleConfig& config) {
  return FromConfig(config, std::nullopt);
}

absl::StatusOr<Schedule> Schedule::FromConfig(
    const ScheduleConfig& config, std::optional<std::int64_t> steps_per_epoch) {
  ABSL_RETURN_IF_ERROR(ValidateConfig(config));
  Schedule schedule;
  schedule.warmup_steps_ = config.warmup_steps();
  if (config.interval() == ScheduleConfig::EPOCH) {
    if (steps_per_epoch.value_or(0) < 1) {
      return absl::InvalidArgumentError(
          "interval cannot be EPOCH when an epoch's length is not known; use "
          "STEP");
    }
    schedule.steps_per_epoch_ = steps_per_epoch;
  }
  ABSL_ASSIGN_OR_RETURN(schedule.curve_, BuildCurve(config));
  if (config.has_total_steps()) {
    schedule.total_steps_ = config.total_steps();
  } else if (schedule.curve_ != nullptr && schedule.curve_->needs_length()) {
    return absl::InvalidArgumentError(
        "total_steps must be set when the run's length is not known");
  }
  return schedule;
}

bool Schedule::NeedsLength(const ScheduleConfig& config) {
  const auto curve = BuildCurve(config);
  return curve.ok() && *curve != nullptr && (*curve)->needs_length();
}

double Schedule::Factor(std::int64_t global_step) const {
  return Factor(global_step, global_step / steps_per_epoch_.value_or(1));
}

double Schedule::Factor(std::int64_t global_step, std::int64_t epoch) const {
  if (const std::int64_t step = Held(global_step); step < warmup_steps_) {
    return static_cast<double>(step + 1) / static_cast<double>(warmup_steps_) *
           (curve_ == nullptr ? 1 : curve_->warmup_target());
  }
  if (curve_ == nullptr) return 1;
  const Position position = PositionAt(global_step, epoch);
  return curve_->Factor(position.done, position.length);
}

std::optional<double> Schedule::Momentum(std::int64_t global_step,
                                         std::int64_t epoch) const {
  if (curve_ == nullptr) return std::nullopt;
  const Position position = PositionAt(global_step, epoch);
  return curve_->Momentum(position.done, position.length);
}

std::string Schedule::monitor() const {
  return curve_ == nullptr ? "" : curve_->monitor();
}

void Schedule::Observe(double value) {
  if (curve_ != nullptr) curve_->Observe(value);
}

void Schedule::DeclareState(StateRegistry state) {
  if (curve_ != nullptr) curve_->DeclareState(state);
}

std::int64_t Schedule::Held(std::int64_t global_step) const {
  return total_steps_.has_value() ? std::min(global_step, *total_steps_ - 1)
                                  : global_step;
}

// In epochs, the curve spans those from the one in which the warm-up ends to
// the one with the last step.
Schedule::Position Schedule::PositionAt(std::int64_t global_step,
                                        std::int64_t epoch) const {
  const std::int64_t unit = steps_per_epoch_.value_or(1);
  const std::int64_t first = warmup_steps_ / unit;
  const std::int64_t now = steps_per_epoch_.has_value() ? epoch : global_step;
  const std::int64_t done = std::max<std::int64_t>(now - first, 0);
  if (!total_steps_.has_value()) return {.done = done};
  const std::int64_t last =
      std::max<std::int64_t>((*total_steps_ - 1) / unit - first, 0);
  return {.done = std::min(done, last), .length = last + 1};
}

}  // namespace sconce
