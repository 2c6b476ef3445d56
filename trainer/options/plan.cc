#include "sconce/trainer/options/plan.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/trainer/options/option_checks.h"

namespace sconce::internal {
namespace {

// Far more than any run takes, and far from overflow.
constexpr std::int64_t kMostSteps =
    std::numeric_limits<std::int64_t>::max() / 4;

std::optional<std::int64_t> MaxEpochs(const TrainerConfig& config) {
  constexpr std::int64_t kEpochsWithoutLimits = 1000;
  if (!config.has_max_epochs()) {
    if (config.max_steps() >= 0 || !config.max_time().empty())
      return std::nullopt;
    return std::max(kEpochsWithoutLimits, config.min_epochs());
  }
  if (config.max_epochs() < 0) return std::nullopt;
  return config.max_epochs();
}

std::int64_t BatchesPerValidation(const TrainerConfig& config,
                                  std::optional<std::int64_t> batches) {
  const BatchAmountConfig& interval = config.val_check_interval();
  if (!IsSet(interval)) return batches.value_or(0);
  if (interval.has_fraction()) {
    return std::max<std::int64_t>(
        1, static_cast<std::int64_t>(interval.fraction() *
                                     static_cast<double>(batches.value_or(0))));
  }
  if (batches > 0 && interval.count() > *batches &&
      config.check_val_every_n_epoch() != 0) {
    throw StatusError(absl::InvalidArgumentError(
        absl::StrCat("trainer.val_check_interval: is ", interval.count(),
                     ", but an epoch has ", *batches,
                     " batches; to count across epochs, set "
                     "trainer.check_val_every_n_epoch=0")));
  }
  return interval.count();
}

}  // namespace

std::string_view LimitReached(const TrainerConfig& config,
                              const Progress& progress) {
  if (config.max_steps() >= 0 && progress.step >= config.max_steps())
    return "max_steps";
  const std::optional<std::int64_t> epochs = MaxEpochs(config);
  if (epochs.has_value() && progress.epoch >= *epochs) return "max_epochs";
  return IsZero(config.limit_train_batches()) ? "limit_train_batches" : "";
}

bool MinimaMet(const TrainerConfig& config, const Progress& progress) {
  return progress.epoch >= config.min_epochs() &&
         progress.step >= config.min_steps();
}

Plan::Plan(TrainerConfig config, EpochSize epoch)
    : config_(std::move(config)),
      epoch_(epoch),
      batches_per_validation_(BatchesPerValidation(config_, epoch.batches())) {}

PlannedStep Plan::Next(const Progress& progress) const {
  // From the end, since a change of ranks may leave the position between
  // batches.
  const std::int64_t first =
      epoch_.samples.has_value()
          ? epoch_.batches().value_or(0) -
                (*epoch_.samples - progress.position + epoch_.batch_size - 1) /
                    epoch_.batch_size
          : progress.position / epoch_.batch_size;
  PlannedStep step = {.batches = AccumulationIn(progress.epoch)};
  step.after = {progress.step + 1, progress.epoch,
                progress.position + step.batches * epoch_.batch_size};
  if (epoch_.samples.has_value() && step.after.position >= *epoch_.samples) {
    step.batches = epoch_.batches().value_or(0) - first;
    step.after = {progress.step + 1, progress.epoch + 1, 0};
  }
  step.validates = ValidatesAfter(progress.epoch, first, step.batches);
  step.logs = step.validates || !LimitReached(config_, step.after).empty() ||
              step.after.step % config_.log_every_n_steps() == 0;
  return step;
}

bool Plan::ValidatesAfter(std::int64_t epoch, std::int64_t first_batch,
                          std::int64_t batches) const {
  if (batches_per_validation_ == 0) return false;
  if (config_.check_val_every_n_epoch() == 0) {
    first_batch += epoch * epoch_.batches().value_or(0);
  } else if ((epoch + 1) % config_.check_val_every_n_epoch() != 0) {
    return false;
  }
  return (first_batch + batches) / batches_per_validation_ >
         first_batch / batches_per_validation_;
}

std::optional<std::int64_t> Plan::TotalSteps() const {
  std::optional<std::int64_t> steps;
  if (config_.max_steps() >= 0) steps = config_.max_steps();
  const std::optional<std::int64_t> epochs = MaxEpochs(config_);
  if (!epochs.has_value() || !epoch_.samples.has_value()) return steps;
  return std::min(StepsBefore(*epochs), steps.value_or(kMostSteps));
}

std::optional<std::int64_t> Plan::LastStep(const Progress& progress) const {
  const std::optional<std::int64_t> epochs = MaxEpochs(config_);
  if (!epochs.has_value() || !epoch_.samples.has_value()) return TotalSteps();
  const std::int64_t samples_a_step =
      AccumulationIn(progress.epoch) * epoch_.batch_size;
  const std::int64_t samples_left =
      std::max<std::int64_t>(*epoch_.samples - progress.position, 0);
  const std::int64_t last =
      progress.step + (samples_left + samples_a_step - 1) / samples_a_step +
      StepsBefore(*epochs) - StepsBefore(progress.epoch + 1);
  return config_.max_steps() >= 0 ? std::min(last, config_.max_steps()) : last;
}

std::optional<std::int64_t> Plan::TotalEpochs() const {
  const std::optional<std::int64_t> steps = TotalSteps();
  if (!steps.has_value() || !epoch_.samples.has_value()) return std::nullopt;
  return *steps == 0 ? 0 : EpochOfStep(*steps - 1) + 1;
}

std::optional<std::int64_t> Plan::StepsPerEpoch() const {
  if (!epoch_.samples.has_value()) return std::nullopt;
  return std::max<std::int64_t>(StepsIn(0), 1);
}

std::int64_t Plan::EpochOfStep(std::int64_t step) const {
  if (epoch_.samples.value_or(0) == 0) return 0;
  std::int64_t epoch = 0;
  for (const AccumulationConfig& change : config_.accumulate_by_epoch()) {
    if (StepsBefore(change.epoch()) <= step) epoch = change.epoch();
  }
  return epoch + (step - StepsBefore(epoch)) / StepsIn(epoch);
}

std::int64_t Plan::AccumulationIn(std::int64_t epoch) const {
  std::int64_t group = config_.accumulate_grad_batches();
  for (const AccumulationConfig& change : config_.accumulate_by_epoch()) {
    if (change.epoch() <= epoch) group = change.batches();
  }
  return group;
}

std::int64_t Plan::StepsIn(std::int64_t epoch) const {
  const std::int64_t group = AccumulationIn(epoch);
  return (epoch_.batches().value_or(0) + group - 1) / group;
}

std::int64_t Plan::StepsBefore(std::int64_t epoch) const {
  std::int64_t steps = 0;
  std::int64_t from = 0;
  const auto count_until = [&](std::int64_t until) {
    const std::int64_t each = StepsIn(from);
    if (each > 0)
      steps += std::min(until - from, (kMostSteps - steps) / each) * each;
    from = until;
  };
  for (const AccumulationConfig& change : config_.accumulate_by_epoch()) {
    count_until(std::min(change.epoch(), epoch));
  }
  count_until(epoch);
  return steps;
}

}  // namespace sconce::internal
