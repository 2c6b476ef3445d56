#include "sconce/trainer/state/schedule_lengths.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/loader/batch_source.h"
#include "sconce/trainer/optim/schedule.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/trainer_options.pb.h"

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

// The main optimizer has the number 0.
const ScheduleConfig& ScheduleOf(const ExperimentConfig& config, int index) {
  return index == 0 ? config.schedule()
                    : config.extra_optimizers(index - 1).schedule();
}

// Returns the start of the path of an optimizer's fields.
std::string FieldOf(int optimizer) {
  return optimizer == 0
             ? ""
             : absl::StrCat("extra_optimizers[", optimizer - 1, "].");
}

}  // namespace

ScheduleLengths::ScheduleLengths(const ExperimentConfig& config,
                                 const TrainingData& data,
                                 const ResumePoint* resume)
    : steps_per_epoch_(data.plan().StepsPerEpoch().value_or(0)) {
  const TrainerConfig& trainer = config.trainer();
  const Plan& plan = data.plan();
  const Progress start =
      resume != nullptr ? ProgressIn(resume->checkpoint) : Progress();
  const ExperimentConfig* const own_past =
      resume != nullptr && !resume->is_branch() ? &resume->former : nullptr;
  if (own_past != nullptr && resume->checkpoint.parts.contains(kSchedulePart)) {
    RestorePart(resume->checkpoint, kSchedulePart, State());
  } else if (own_past != nullptr &&
             ShareCount(own_past->trainer()) != ShareCount(trainer)) {
    const BatchSource former(data.shared_module(), *own_past, /*rank=*/0);
    steps_per_epoch_ =
        Plan(own_past->trainer(), former.epoch()).StepsPerEpoch().value_or(0);
  }
  Ends ends = {.now = plan.LastStep(start).value_or(kEndless)};
  if (resume != nullptr)
    ends.before = EndUnder(resume->former.trainer(), trainer,
                           data.batches().epoch(), start);
  for (int i = 0; i <= config.extra_optimizers_size(); ++i) {
    ScheduleConfig schedule = ScheduleOf(config, i);
    if (!schedule.has_total_steps() && Schedule::NeedsLength(schedule)) {
      std::optional<std::int64_t>& length = lengths_[i] =
          LengthFor(schedule, plan, start);
      if (own_past != nullptr && ScheduleOf(*own_past, i).has_total_steps() &&
          (trainer.reload_dataloaders_every_n_epochs() == 0 ||
           !length.has_value()))
        length = std::max(length.value_or(0),
                          ScheduleOf(*own_past, i).total_steps());
      if (length.has_value()) schedule.set_total_steps(*length);
    }
    CheckEvenEpochs(schedule, trainer);
    if (!lengths_.contains(i) || ends.now == kEndless)
      CheckLearnsOn(schedule, FieldOf(i), ends, plan.StepsPerEpoch());
  }
}

// Returns the length with which `schedule` ends as the run does.
std::optional<std::int64_t> ScheduleLengths::LengthFor(
    const ScheduleConfig& schedule, const Plan& plan,
    const Progress& progress) const {
  std::optional<std::int64_t> length = plan.LastStep(progress);
  if (length.has_value() && schedule.interval() == ScheduleConfig::EPOCH &&
      steps_per_epoch_ > 0 &&
      (length != plan.TotalSteps() ||
       steps_per_epoch_ != plan.StepsPerEpoch())) {
    length = plan.TotalEpochs().value_or(0) * steps_per_epoch_;
  }
  return length.has_value() ? std::max<std::int64_t>(*length, 1) : length;
}

ExperimentConfig ScheduleLengths::AppliedTo(ExperimentConfig config) const {
  for (const auto& [i, length] : lengths_) {
    if (!length.has_value()) continue;
    (i == 0 ? config.mutable_schedule()
            : config.mutable_extra_optimizers(i - 1)->mutable_schedule())
        ->set_total_steps(*length);
  }
  return config;
}

void ScheduleLengths::Follow(const ExperimentConfig& config, const Plan& plan,
                             const Progress& progress,
                             OptimizerSet& optimizers) {
  for (auto& [i, length] : lengths_) {
    const std::optional<std::int64_t> now =
        LengthFor(ScheduleOf(config, i), plan, progress);
    if (!now.has_value()) continue;
    length = now;
    optimizers.members()[i].schedule.set_total_steps(*now);
  }
}

StateRegistry ScheduleLengths::State() {
  StateRegistry state;
  state.Add("steps_per_epoch", &steps_per_epoch_);
  return state;
}

void ScheduleLengths::Save(const Plan& plan, Checkpoint& checkpoint) {
  if (steps_per_epoch_ != plan.StepsPerEpoch().value_or(0))
    CapturePart(State(), kSchedulePart, checkpoint);
}

void CheckRateIsLeft(const ExperimentConfig& former,
                     const ExperimentConfig& config, const TrainingData& data,
                     const Progress& start, OptimizerSet& optimizers) {
  constexpr double kLeastFactor = 1e-4;
  constexpr int kProbes = 64;
  const std::int64_t end = data.plan().LastStep(start).value_or(kEndless);
  if (end <= start.step || end <= EndUnder(former.trainer(), config.trainer(),
                                           data.batches().epoch(), start)) {
    return;
  }
  // A curve that cycles may rise again.
  const std::int64_t stride =
      std::clamp<std::int64_t>((end - start.step) / kProbes, 1, 1000);
  double factor = 0;
  for (const auto& member : optimizers.members()) {
    for (int i = 0; i < kProbes; ++i)
      factor =
          std::max(factor, member.schedule.Factor(start.step + i * stride));
  }
  TORCH_CHECK(factor >= kLeastFactor, "schedule: has fallen to ", factor,
              " times the learning rate, so the added steps would learn "
              "nothing; start a new run with model.weights set to this one");
}

}  // namespace sconce::internal
