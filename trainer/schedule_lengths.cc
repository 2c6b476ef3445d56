#include "sconce/trainer/schedule_lengths.h"

#include <algorithm>
#include <limits>
#include <string>

#include "absl/strings/str_cat.h"
#include "sconce/trainer/optim/schedule.h"

namespace sconce::internal {
namespace {

constexpr std::int64_t kEndless = std::numeric_limits<std::int64_t>::max();

// The run's last step under its present limits, and under its former ones.
struct Ends {
  std::int64_t now = kEndless;
  std::int64_t before = kEndless;
};

std::int64_t EndUnder(const TrainerConfig& limits, TrainerConfig config,
                      EpochSize epoch) {
  config.clear_max_epochs();
  if (limits.has_max_epochs()) config.set_max_epochs(limits.max_epochs());
  config.set_max_steps(limits.max_steps());
  config.set_max_time(limits.max_time());
  return Plan(config, epoch).TotalSteps().value_or(kEndless);
}

// Its epochs are worked out from steps.
void CheckEvenEpochs(const ScheduleConfig& schedule,
                     const TrainerConfig& trainer) {
  TORCH_CHECK(schedule.interval() != ScheduleConfig::EPOCH ||
                  trainer.accumulate_by_epoch().empty() ||
                  (!schedule.has_total_steps() && schedule.warmup_steps() == 0),
              "schedule: with trainer.accumulate_by_epoch, one that has a "
              "length or a warm-up needs interval: STEP");
}

void CheckLearnsOn(const ScheduleConfig& config, const std::string& field,
                   Ends ends, std::optional<std::int64_t> steps_per_epoch) {
  constexpr double kLeastUsefulFactor = 0.02;
  if (ends.now <= ends.before || !config.has_total_steps() ||
      config.total_steps() >= ends.now)
    return;
  const absl::StatusOr<Schedule> schedule =
      Schedule::FromConfig(config, steps_per_epoch);
  const double factor =
      schedule.ok() ? schedule->Factor(config.total_steps()) : 1;
  TORCH_CHECK(factor >= kLeastUsefulFactor, field, "schedule.total_steps is ",
              config.total_steps(), ", so the added steps would train at ",
              factor,
              " times the learning rate; to stretch the schedule, set it to ",
              ends.now == kEndless ? "the step at which the run should end"
                                   : absl::StrCat(ends.now));
}

// `own` is the same run's at its last start, if there was one.
void ResolveLength(const ScheduleConfig* own, Ends ends,
                   ScheduleConfig& schedule) {
  if (schedule.has_total_steps() || !Schedule::NeedsLength(schedule)) return;
  std::int64_t length = ends.now;
  if (own != nullptr && own->has_total_steps()) {
    const bool is_raised = ends.now > ends.before && ends.now != kEndless;
    length =
        is_raised ? std::max(own->total_steps(), ends.now) : own->total_steps();
  }
  if (length != kEndless)
    schedule.set_total_steps(std::max<std::int64_t>(length, 1));
}

}  // namespace

void ResolveScheduleLengths(const ExperimentConfig* former, bool is_branch,
                            EpochSize epoch, ExperimentConfig& config) {
  const TrainerConfig& trainer = config.trainer();
  const Plan plan(trainer, epoch);
  Ends ends = {.now = plan.TotalSteps().value_or(kEndless)};
  if (former != nullptr)
    ends.before = EndUnder(former->trainer(), trainer, epoch);
  const ExperimentConfig* const own = is_branch ? nullptr : former;
  const auto resolve = [&](const ScheduleConfig* kept, const std::string& field,
                           ScheduleConfig& schedule) {
    ResolveLength(kept, ends, schedule);
    CheckEvenEpochs(schedule, trainer);
    CheckLearnsOn(schedule, field, ends, plan.StepsPerEpoch());
  };
  if (config.has_schedule())
    resolve(own != nullptr ? &own->schedule() : nullptr, "",
            *config.mutable_schedule());
  for (int i = 0; i < config.extra_optimizers_size(); ++i) {
    if (!config.extra_optimizers(i).has_schedule()) continue;
    resolve(own != nullptr ? &own->extra_optimizers(i).schedule() : nullptr,
            absl::StrCat("extra_optimizers[", i, "]."),
            *config.mutable_extra_optimizers(i)->mutable_schedule());
  }
}

ExperimentConfig WithLengthsAsGiven(ExperimentConfig resolved,
                                    const ExperimentConfig& given) {
  if (given.has_schedule()) *resolved.mutable_schedule() = given.schedule();
  *resolved.mutable_extra_optimizers() = given.extra_optimizers();
  return resolved;
}

}  // namespace sconce::internal
