#ifndef SCONCE_TRAINER_OPTIM_SCHEDULE_H_
#define SCONCE_TRAINER_OPTIM_SCHEDULE_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "sconce/trainer/optim/schedule.pb.h"  // IWYU pragma: export

namespace sconce {

// The rate's course after the warm-up. Register one with
// SCONCE_REGISTER(sconce::RateCurve, ...), for a config that extends
// ScheduleConfig.
class RateCurve {
 public:
  virtual ~RateCurve() = default;

  // The multiple of the rate when `step` of the curve's `steps` are done.
  virtual double Factor(std::int64_t step, std::int64_t steps) const = 0;
};

// The multiple of the learning rate at each step. It has no state to save.
class Schedule {
 public:
  // A constant rate.
  Schedule() = default;

  // A curve needs `total_steps`.
  static absl::StatusOr<Schedule> FromConfig(const ScheduleConfig& config);

  // For the step that follows `global_step` finished ones.
  double Factor(std::int64_t global_step) const;

 private:
  std::int64_t warmup_steps_ = 0;
  std::optional<std::int64_t> total_steps_;
  std::shared_ptr<const RateCurve> curve_;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_OPTIM_SCHEDULE_H_
