#include "sconce/trainer/setup/idle_settings.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/config/diff.h"
#include "sconce/trainer/data/data_splits.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/optim/schedule.pb.h"
#include "sconce/trainer/options/option_checks.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/options/resolve.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/taps.pb.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {
namespace {

using Lines = std::vector<std::string>;

// Adds a line for each field that is set.
void AddIdle(std::initializer_list<std::pair<bool, const char*>> fields,
             const char* reason, Lines& lines) {
  for (const auto& [is_set, name] : fields) {
    if (is_set) lines.push_back(absl::StrCat(name, " is idle, since ", reason));
  }
}

void AddIdleHardware(const TrainerConfig& c, Lines& lines) {
  AddIdle({{!c.device_ids().empty(), "trainer.device_ids"},
           {c.auto_select_gpus(), "trainer.auto_select_gpus"},
           {c.benchmark(), "trainer.benchmark"},
           {c.has_tf32(), "trainer.tf32"},
           {c.log_gpu_memory(), "trainer.log_gpu_memory"},
           {c.move_metrics_to_cpu(), "trainer.move_metrics_to_cpu"}},
          "the run is on the CPU", lines);
}

void AddIdleForRanks(const TrainerConfig& c, Lines& lines) {
  if (RankCount(c) > 1) return;
  AddIdle({{!c.strategy().empty(), "trainer.strategy"},
           {c.sync_batchnorm(), "trainer.sync_batchnorm"},
           {c.has_replace_sampler_ddp(), "trainer.replace_sampler_ddp"},
           {c.has_rank_timeout_seconds(), "trainer.rank_timeout_seconds"},
           {c.has_gradient_bucket_mib(), "trainer.gradient_bucket_mib"}},
          "the run has one process", lines);
}

bool AnyIsPrefetched(const DataSplits& splits) {
  const auto is_prefetched = [](const auto& dataset) {
    return dataset != nullptr && dataset->worth_prefetching();
  };
  return is_prefetched(splits.train) || is_prefetched(splits.val) ||
         is_prefetched(splits.test) ||
         std::ranges::any_of(splits.named_train, [&](const auto& named) {
           return is_prefetched(named.second);
         });
}

void AddIdleForData(const ExperimentConfig& config, const DataModule& data,
                    Lines& lines) {
  const TrainerConfig& c = config.trainer();
  if (data.splits().named_train.size() < 2) {
    AddIdle({{c.has_multiple_trainloader_mode(),
              "trainer.multiple_trainloader_mode"}},
            "the data has no two named training sets", lines);
  }
  if (ValidationPhase(data, config).count == 0) {
    AddIdle({{IsSet(c.val_check_interval()), "trainer.val_check_interval"}},
            "the run does not validate", lines);
  }
  if (!AnyIsPrefetched(data.splits())) {
    AddIdle({{config.data().workers() > 0, "data.workers"},
             {config.data().has_prefetch(), "data.prefetch"}},
            "this data is faster without workers", lines);
  }
}

void AddIdleForOptions(const ExperimentConfig& config, Lines& lines) {
  const TrainerConfig& c = config.trainer();
  AddIdle({{c.has_gradient_clip_algorithm() && c.gradient_clip_val() == 0,
            "trainer.gradient_clip_algorithm"}},
          "trainer.gradient_clip_val is 0", lines);
  AddIdle({{c.has_memory_budget_mib() &&
                c.auto_scale_batch_size() == TrainerConfig::NO_SCALING,
            "trainer.memory_budget_mib"}},
          "trainer.auto_scale_batch_size is off", lines);
  AddIdle({{std::ranges::count(c.logger(), TrainerConfig::NONE) > 0 &&
                std::ranges::any_of(config.taps(), &TapConfig::save),
            "a tap's save"}},
          "trainer.logger is NONE", lines);
  const ExperimentConfig usual = WithValuesOfRun({}, nullptr);
  if (!c.enable_checkpointing() && c.fast_dev_run() == 0 &&
      !DiffConfigs(usual.checkpoint(), config.checkpoint()).empty()) {
    lines.emplace_back(
        "checkpoint has no effect, since trainer.enable_checkpointing is "
        "false");
  }
}

// In doubt, it does.
bool CoversALoggedStep(const TapConfig& tap, const TrainerConfig& trainer,
                       const Plan& plan, std::int64_t end) {
  const std::int64_t before = std::max<std::int64_t>(tap.from_step() - 1, 0);
  const std::int64_t last =
      tap.has_until_step() ? std::min(tap.until_step(), end) : end;
  const auto lines = [&](std::int64_t step) {
    return step / trainer.log_every_n_steps();
  };
  const auto validations = [&](std::int64_t step) {
    return plan.EpochOfStep(step) / trainer.check_val_every_n_epoch();
  };
  return before < last && (last == end || IsSet(trainer.val_check_interval()) ||
                           lines(before) < lines(last) ||
                           validations(before) < validations(last));
}

void AddIdleForLength(const ExperimentConfig& config, const Plan& plan,
                      const Progress& start, bool is_branch, Lines& lines) {
  const std::int64_t end =
      plan.LastStep(start).value_or(std::numeric_limits<std::int64_t>::max());
  if (is_branch && start.step > 0 && start.step >= end) {
    lines.push_back(
        absl::StrCat("step ", start.step,
                     " is at or past the limits, so nothing is trained"));
  } else if (config.schedule().has_total_steps() &&
             config.schedule().total_steps() < end) {
    lines.push_back(absl::StrCat("schedule.total_steps is ",
                                 config.schedule().total_steps(),
                                 ", so later steps keep its last rate; raise "
                                 "it to stretch the schedule"));
  }
  const auto check_warmup = [&](const ScheduleConfig& schedule,
                                const std::string& field) {
    if (schedule.warmup_steps() <= end) return;
    lines.push_back(absl::StrCat(field, "schedule.warmup_steps is ",
                                 schedule.warmup_steps(),
                                 ", so the run ends at step ", end,
                                 " before it reaches the full learning rate"));
  };
  check_warmup(config.schedule(), "");
  for (int i = 0; i < config.extra_optimizers_size(); ++i)
    check_warmup(config.extra_optimizers(i).schedule(),
                 absl::StrCat("extra_optimizers[", i, "]."));
  for (int i = 0; i < config.surgery_size(); ++i) {
    if (config.surgery(i).step() < end) continue;
    lines.push_back(absl::StrCat(
        "surgery[", i, "] is never made, since the run ends at step ", end));
  }
  for (int i = 0; i < config.taps_size(); ++i) {
    if (CoversALoggedStep(config.taps(i), config.trainer(), plan, end))
      continue;
    lines.push_back(
        absl::StrCat("taps[", i, "] covers no step that is logged"));
  }
}

}  // namespace

std::vector<std::string> IdleSettings(const ExperimentConfig& config,
                                      const DataModule& data, const Plan& plan,
                                      const Progress& start, bool is_branch) {
  Lines lines;
  if (data.device().is_cpu()) AddIdleHardware(config.trainer(), lines);
  AddIdleForRanks(config.trainer(), lines);
  AddIdleForData(config, data, lines);
  AddIdleForOptions(config, lines);
  if (config.trainer().fast_dev_run() == 0)
    AddIdleForLength(config, plan, start, is_branch, lines);
  return lines;
}

}  // namespace sconce::internal
