#include "sconce/trainer/plan.h"

#include <algorithm>
#include <limits>

namespace sconce::internal {

Plan::Plan(const TrainerConfig& config)
    : epochs_per_validation_(config.check_val_every_n_epoch()),
      steps_per_line_(config.log_every_n_steps()) {
  constexpr std::int64_t kEpochsWithoutLimits = 1000;
  if (config.max_steps() >= 0) max_steps_ = config.max_steps();
  if (config.has_max_epochs()) {
    if (config.max_epochs() >= 0) max_epochs_ = config.max_epochs();
  } else if (!max_steps_.has_value()) {
    max_epochs_ = kEpochsWithoutLimits;
  }
}

std::string_view Plan::LimitReached(const Progress& progress) const {
  if (max_steps_ && progress.step >= *max_steps_) return "max_steps";
  if (max_epochs_ && progress.epoch >= *max_epochs_) return "max_epochs";
  return "";
}

std::optional<std::int64_t> Plan::TotalSteps(
    std::int64_t steps_per_epoch) const {
  if (!max_epochs_.has_value()) return max_steps_;
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  const std::int64_t epochs = std::min(*max_epochs_, kMost / steps_per_epoch);
  return std::min(epochs * steps_per_epoch, max_steps_.value_or(kMost));
}

bool Plan::ValidatesAt(const Progress& progress) const {
  return (progress.ends_epoch() &&
          progress.epoch % epochs_per_validation_ == 0) ||
         !LimitReached(progress).empty();
}

bool Plan::LogsAt(const Progress& progress) const {
  return progress.step % steps_per_line_ == 0 || ValidatesAt(progress);
}

}  // namespace sconce::internal
