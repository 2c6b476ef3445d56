#include "sconce/trainer/options/resume_rules.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/config/slot.h"
#include "sconce/trainer/callbacks/ema.pb.h"

namespace sconce::internal {
namespace {

// An entry stands for a field and all below it.
constexpr std::string_view kFreeOnResume[] = {
    "name",
    "checkpoint.every_n_epochs",
    "checkpoint.every_n_minutes",
    "checkpoint.every_n_steps",
    "checkpoint.top_k",
    "checkpoint.weights_only",
    "data.cache_dir",
    "data.max_memory_bytes",
    "data.prefetch",
    "data.skip_corrupt",
    "data.workers",
    "schedule.total_steps",
    "trainer.accelerator",
    "trainer.amp_backend",
    "trainer.auto_select_gpus",
    "trainer.benchmark",
    "trainer.check_val_every_n_epoch",
    "trainer.default_root_dir",
    "trainer.detect_anomaly",
    "trainer.deterministic",
    "trainer.device_ids",
    "trainer.devices",
    "trainer.enable_checkpointing",
    "trainer.enable_model_summary",
    "trainer.enable_progress_bar",
    "trainer.gradient_bucket_mib",
    "trainer.limit_predict_batches",
    "trainer.limit_test_batches",
    "trainer.log_every_n_steps",
    "trainer.log_gpu_memory",
    "trainer.logger",
    "trainer.max_epochs",
    "trainer.max_steps",
    "trainer.max_time",
    "trainer.memory_budget_mib",
    "trainer.min_epochs",
    "trainer.min_steps",
    "trainer.move_metrics_to_cpu",
    "trainer.num_nodes",
    "trainer.num_sanity_val_steps",
    "trainer.profiler",
    "trainer.rank_timeout_seconds",
    "trainer.resume_from_checkpoint",
    "trainer.stock_kernels",
    "trainer.strategy",
    "trainer.terminate_on_nan",
    "trainer.tf32",
    "trainer.threads",
    "trainer.track_grad_norm",
    "trainer.val_check_interval",
    "trainer.weights_summary",
};

constexpr std::string_view kAlsoFreeOnBranch[] = {
    "checkpoint",
    "metrics",
    "optimizer",
    "schedule",
    "trainer.accumulate_by_epoch",
    "trainer.accumulate_grad_batches",
    "trainer.auto_lr_find",
    "trainer.callbacks",

    "trainer.gradient_clip_algorithm",
    "trainer.gradient_clip_val",
    "trainer.limit_val_batches",
    "trainer.stochastic_weight_avg",
    "trainer.weights_save_path",
};

bool Covers(std::span<const std::string_view> entries, std::string_view path) {
  return std::ranges::any_of(entries, [&](std::string_view entry) {
    return path.starts_with(entry) &&
           (path == entry || path[entry.size()] == '.' ||
            path[entry.size()] == '[');
  });
}

// The field `lr` of the slot's optimizer, if it has such a number.
const google::protobuf::FieldDescriptor* RateField(
    const OptimizerConfig& slot) {
  const auto* const field =
      OrThrow(SlotChoice(slot))->message_type()->FindFieldByName("lr");
  const bool fits =
      field != nullptr && !field->is_repeated() &&
      field->type() == google::protobuf::FieldDescriptor::TYPE_DOUBLE;
  return fits ? field : nullptr;
}

// A run needs its first weights only once, so they may move or go.
bool WeightsMovedOrWent(const ConfigChange& change) {
  using Path = std::filesystem::path;
  if (!change.path.ends_with(".weights")) return false;
  if (change.after == "unset") return true;
  if (Path(change.before).filename() != Path(change.after).filename())
    return false;
  // The value is "PATH" or "PATH:module", in quotes.
  const std::string before = change.before.substr(1, change.before.size() - 2);
  std::error_code ignored;
  return !std::filesystem::exists(before, ignored) &&
         !std::filesystem::exists(before.substr(0, before.rfind(':')), ignored);
}

void DropWhatIsYetToCome(std::int64_t step, ExperimentConfig& config) {
  config.clear_taps();
  auto& surgery = *config.mutable_surgery();
  const auto dropped = std::ranges::remove_if(
      surgery, [&](const SurgeryConfig& item) { return item.step() >= step; });
  surgery.erase(dropped.begin(), dropped.end());
}

void FillUnset(const CheckpointConfig& from, std::optional<bool> ema_warmup,
               ExperimentConfig& config) {
  CheckpointConfig& to = *config.mutable_checkpoint();
  if (!to.has_top_k() && from.has_top_k()) to.set_top_k(from.top_k());
  if (!to.has_min_val_samples() && from.has_min_val_samples())
    to.set_min_val_samples(from.min_val_samples());
  for (CallbackConfig& slot : *config.mutable_trainer()->mutable_callbacks()) {
    if (ema_warmup.has_value() && slot.HasExtension(ema) &&
        !slot.GetExtension(ema).has_warmup())
      slot.MutableExtension(ema)->set_warmup(*ema_warmup);
  }
}

}  // namespace

std::vector<ConfigChange> BreakingChanges(ExperimentConfig before,
                                          ExperimentConfig after,
                                          std::int64_t step,
                                          Continuation continuation) {
  DropWhatIsYetToCome(step, before);
  DropWhatIsYetToCome(step, after);
  std::vector<ConfigChange> changes = DiffConfigs(before, after);
  std::erase_if(changes, [&](const ConfigChange& change) {
    // The optimizer's state fits no other kind.
    if (change.path == "optimizer") return false;
    return Covers(kFreeOnResume, change.path) ||
           // The data's fingerprint tells whether its files only moved.
           (change.path.starts_with("data.") &&
            change.path.ends_with("path")) ||
           change.path.ends_with(".schedule.total_steps") ||
           WeightsMovedOrWent(change) ||
           (continuation == Continuation::kBranch &&
            Covers(kAlsoFreeOnBranch, change.path));
  });
  return changes;
}

void SetRate(double lr, OptimizerConfig& optimizer) {
  const auto* const field = RateField(optimizer);
  if (field == nullptr)
    throw StatusError(
        absl::InvalidArgumentError("the optimizer has no `double lr` to set"));
  auto* const chosen = OptimizerConfig::GetReflection()->MutableMessage(
      &optimizer, OrThrow(SlotChoice(optimizer)));
  chosen->GetReflection()->SetDouble(chosen, field, lr);
}

void KeepRunValues(const ExperimentConfig& former, ExperimentConfig& config) {
  const auto is_ema = [](const CallbackConfig& slot) {
    return slot.HasExtension(ema);
  };
  const auto former_ema =
      std::ranges::find_if(former.trainer().callbacks(), is_ema);
  std::optional<bool> warmup;
  if (former_ema != former.trainer().callbacks().end() &&
      former_ema->GetExtension(ema).has_warmup())
    warmup = former_ema->GetExtension(ema).warmup();
  FillUnset(former.checkpoint(), warmup, config);
  if (config.trainer().auto_scale_batch_size() != TrainerConfig::NO_SCALING) {
    config.mutable_data()->set_batch_size(former.data().batch_size());
  }
  const OptimizerConfig& slot = former.optimizer();
  if (!config.trainer().auto_lr_find() || RateField(slot) == nullptr) return;
  const auto& chosen = OptimizerConfig::GetReflection()->GetMessage(
      slot, OrThrow(SlotChoice(slot)));
  SetRate(chosen.GetReflection()->GetDouble(chosen, RateField(slot)),
          *config.mutable_optimizer());
}

void FillRunDefaults(ExperimentConfig& config) {
  CheckpointConfig defaults;
  defaults.set_top_k(1);
  defaults.set_min_val_samples(30);
  FillUnset(defaults, /*ema_warmup=*/true, config);
}

void MigrateStoredConfig(ExperimentConfig& config) {
  CheckpointConfig version_1;
  version_1.set_min_val_samples(0);
  FillUnset(version_1, /*ema_warmup=*/false, config);
}

std::string FormatChanges(const std::vector<ConfigChange>& changes) {
  return absl::StrJoin(changes, "; ", [](std::string* out, const auto& change) {
    absl::StrAppend(out, change.path, ": ", change.before, " -> ",
                    change.after);
  });
}

}  // namespace sconce::internal
