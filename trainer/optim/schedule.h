#ifndef SCONCE_TRAINER_OPTIM_SCHEDULE_H_
#define SCONCE_TRAINER_OPTIM_SCHEDULE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "sconce/checkpoint/state.h"
#include "sconce/trainer/optim/schedule.pb.h"  // IWYU pragma: export

namespace sconce {

// The rate's course after the warm-up. Register one with
// SCONCE_REGISTER(sconce::RateCurve, ...), for a config that extends
// ScheduleConfig. With `interval: EPOCH`, its steps are epochs.
class RateCurve {
 public:
  virtual ~RateCurve() = default;

  // The multiple of the rate when `step` of the curve's `steps` are done.
  virtual double Factor(std::int64_t step, std::int64_t steps) const = 0;

  // The optimizer's momentum at that point, if the curve sets it.
  virtual std::optional<double> Momentum(std::int64_t /*step*/,
                                         std::int64_t /*steps*/) const {
    return std::nullopt;
  }

  // If false, the curve also serves a run of unknown length, where `steps` is
  // 0.
  virtual bool needs_length() const { return true; }

  // The multiple of the rate at which the warm-up ends.
  virtual double warmup_target() const { return 1; }

  // A curve that names a metric is given its value after each validation, and
  // declares what it remembers of them.
  virtual std::string monitor() const { return ""; }
  virtual void Observe(double /*value*/) {}
  virtual void DeclareState(StateRegistry& /*state*/) {}
};

// The multiple of the learning rate at each step. Only a curve that watches a
// metric has state, which a schedule's copies share.
class Schedule {
 public:
  // A constant rate.
  Schedule() = default;

  // `interval: EPOCH` needs `steps_per_epoch`.
  static absl::StatusOr<Schedule> FromConfig(const ScheduleConfig& config);
  static absl::StatusOr<Schedule> FromConfig(
      const ScheduleConfig& config,
      std::optional<std::int64_t> steps_per_epoch);

  // Whether `FromConfig` needs `total_steps` for this curve.
  static bool NeedsLength(const ScheduleConfig& config);

  // For the step that follows `global_step` finished ones, in `epoch`, which
  // counts from 0. The first form takes all epochs to be whole.
  double Factor(std::int64_t global_step) const;
  double Factor(std::int64_t global_step, std::int64_t epoch) const;

  // That step's momentum or beta1, if the curve cycles it.
  std::optional<double> Momentum(std::int64_t global_step,
                                 std::int64_t epoch) const;

  // For a run whose length has changed.
  void set_total_steps(std::int64_t steps) { total_steps_ = steps; }

  // The metric to `Observe` once for each validation, or "".
  std::string monitor() const;
  void Observe(double value);

  // Declares nothing for a curve without state.
  void DeclareState(StateRegistry state);

 private:
  // In the curve's own unit.
  struct Position {
    std::int64_t done = 0;
    std::int64_t length = 0;
  };

  // Past the schedule's length, its last step.
  std::int64_t Held(std::int64_t global_step) const;
  Position PositionAt(std::int64_t global_step, std::int64_t epoch) const;

  std::int64_t warmup_steps_ = 0;
  std::optional<std::int64_t> total_steps_;
  // Set only if the curve counts epochs.
  std::optional<std::int64_t> steps_per_epoch_;
  std::shared_ptr<RateCurve> curve_;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_OPTIM_SCHEDULE_H_
