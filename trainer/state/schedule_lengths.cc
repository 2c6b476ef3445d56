#include "sconce/trainer/state/schedule_lengths.h"

#include <algorithm>
#include <limits>
#include <optional>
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
                      EpochSize epoch, const Progress& start) {
  config.clear_max_epochs();
  if (limits.has_max_epochs()) config.set_max_epochs(limits.max_epochs());
  config.set_max_steps(limits.max_steps());
  config.set_max_time(limits.max_time());
  return Plan(config, epoch).LastStep(start).value_or(kEndless);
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

// Of the nth optimizer, the main one first.
ScheduleConfig& ScheduleOf(ExperimentConfig& config, int index) {
  return index == 0
             ? *config.mutable_schedule()
             : *config.mutable_extra_optimizers(index - 1)->mutable_schedule();
}

const ScheduleConfig& ReadScheduleOf(const ExperimentConfig& config,
                                     int index) {
  return index == 0 ? config.schedule()
                    : config.extra_optimizers(index - 1).schedule();
}

// The length with which `schedule` ends as the run does. One that counts epochs
// measures them by the run's first.
std::optional<std::int64_t> LengthFor(const ScheduleConfig& schedule,
                                      const RunState& run,
                                      const Progress& progress) {
  std::optional<std::int64_t> length = run.plan->LastStep(progress);
  if (length.has_value() && schedule.interval() == ScheduleConfig::EPOCH &&
      run.schedule_unit > 0 &&
      (length != run.plan->TotalSteps() ||
       run.schedule_unit != run.plan->StepsPerEpoch())) {
    length = run.plan->TotalEpochs().value_or(0) * run.schedule_unit;
  }
  return length.has_value() ? std::max<std::int64_t>(*length, 1) : length;
}

}  // namespace

void ResolveScheduleLengths(const ExperimentConfig* former, bool is_branch,
                            const Progress& start, RunState& run) {
  const TrainerConfig& trainer = run.config.trainer();
  Ends ends = {.now = run.plan->LastStep(start).value_or(kEndless)};
  if (former != nullptr)
    ends.before =
        EndUnder(former->trainer(), trainer, run.feed->epoch(), start);
  for (int i = 0; i <= run.config.extra_optimizers_size(); ++i) {
    const ScheduleConfig& given = ReadScheduleOf(run.config, i);
    run.length_follows_run.push_back(!given.has_total_steps() &&
                                     Schedule::NeedsLength(given));
    if (run.length_follows_run.back()) {
      std::optional<std::int64_t> length = LengthFor(given, run, start);
      if (former != nullptr && !is_branch &&
          ReadScheduleOf(*former, i).has_total_steps() &&
          (trainer.reload_dataloaders_every_n_epochs() == 0 ||
           !length.has_value())) {
        length = std::max(length.value_or(0),
                          ReadScheduleOf(*former, i).total_steps());
      }
      if (length.has_value())
        ScheduleOf(run.config, i).set_total_steps(*length);
    }
    const ScheduleConfig& schedule = ReadScheduleOf(run.config, i);
    CheckEvenEpochs(schedule, trainer);
    if (!run.length_follows_run.back() || ends.now == kEndless)
      CheckLearnsOn(
          schedule,
          i == 0 ? "" : absl::StrCat("extra_optimizers[", i - 1, "]."), ends,
          run.plan->StepsPerEpoch());
  }
}

void CheckRateIsLeft(const ExperimentConfig& former, RunState& run) {
  constexpr double kLeastFactor = 1e-4;
  constexpr int kProbes = 64;
  const Progress& start = run.progress;
  const std::int64_t end = run.plan->LastStep(start).value_or(kEndless);
  if (end <= start.step ||
      end <= EndUnder(former.trainer(), run.config.trainer(), run.feed->epoch(),
                      start)) {
    return;
  }
  // A curve that cycles may rise again.
  const std::int64_t stride =
      std::clamp<std::int64_t>((end - start.step) / kProbes, 1, 1000);
  double factor = 0;
  for (const auto& member : run.learner->optimizers().members()) {
    for (int i = 0; i < kProbes; ++i)
      factor =
          std::max(factor, member.schedule.Factor(start.step + i * stride));
  }
  TORCH_CHECK(factor >= kLeastFactor, "schedule: has fallen to ", factor,
              " times the learning rate, so the added steps would learn "
              "nothing; start a new run with model.weights set to this one");
}

void FitScheduleLengths(RunState& run) {
  for (int i = 0; i < std::ssize(run.length_follows_run); ++i) {
    const std::optional<std::int64_t> length =
        LengthFor(ReadScheduleOf(run.config, i), run, run.progress);
    if (!run.length_follows_run[i] || !length.has_value()) continue;
    ScheduleOf(run.config, i).set_total_steps(*length);
    run.learner->optimizers().members()[i].schedule.set_total_steps(*length);
  }
}

ExperimentConfig WithLengthsAsGiven(ExperimentConfig resolved,
                                    const ExperimentConfig& given) {
  if (given.has_schedule()) *resolved.mutable_schedule() = given.schedule();
  *resolved.mutable_extra_optimizers() = given.extra_optimizers();
  return resolved;
}

}  // namespace sconce::internal
