#include "sconce/trainer/idle_settings.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "sconce/config/diff.h"
#include "sconce/trainer/plan.h"

namespace sconce::internal {
namespace {

bool CoversALoggedStep(const TapConfig& tap, const TrainerConfig& trainer,
                       std::int64_t steps_per_epoch, std::int64_t end) {
  const std::int64_t before = std::max<std::int64_t>(tap.from_step() - 1, 0);
  const std::int64_t last =
      tap.has_until_step() ? std::min(tap.until_step(), end) : end;
  const auto lines = [&](std::int64_t step) {
    return step / trainer.log_every_n_steps();
  };
  const auto validations = [&](std::int64_t step) {
    return step / steps_per_epoch / trainer.check_val_every_n_epoch();
  };
  return before < last && (last == end || lines(before) < lines(last) ||
                           validations(before) < validations(last));
}

}  // namespace

std::vector<std::string> IdleSettings(const ExperimentConfig& config,
                                      std::int64_t first_step,
                                      std::int64_t steps_per_epoch) {
  const std::int64_t end =
      Plan(config.trainer())
          .TotalSteps(steps_per_epoch)
          .value_or(std::numeric_limits<std::int64_t>::max());
  std::vector<std::string> found;
  if (first_step > 0 && first_step >= end) {
    found.push_back(
        absl::StrCat("step ", first_step,
                     " is at or past the limits, so nothing is trained"));
  } else if (config.schedule().has_total_steps() &&
             config.schedule().total_steps() < end) {
    found.push_back(absl::StrCat("schedule.total_steps is ",
                                 config.schedule().total_steps(),
                                 ", so later steps keep its last rate; raise "
                                 "it to stretch the schedule"));
  }
  if (!config.trainer().enable_checkpointing() &&
      !DiffConfigs(CheckpointConfig(), config.checkpoint()).empty()) {
    found.emplace_back(
        "checkpoint has no effect, since trainer.enable_checkpointing is "
        "false");
  }
  for (int i = 0; i < config.surgery_size(); ++i) {
    if (config.surgery(i).step() < end) continue;
    found.push_back(absl::StrCat(
        "surgery[", i, "] is never made, since the run ends at step ", end));
  }
  for (int i = 0; i < config.taps_size(); ++i) {
    if (CoversALoggedStep(config.taps(i), config.trainer(), steps_per_epoch,
                          end))
      continue;
    found.push_back(
        absl::StrCat("taps[", i, "] covers no step that is logged"));
  }
  return found;
}

}  // namespace sconce::internal
