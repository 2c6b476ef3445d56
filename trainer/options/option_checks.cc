#include "sconce/trainer/options/option_checks.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "sconce/base/status.h"
#include "sconce/config/validate.h"

namespace sconce::internal {
namespace {

// A setting is refused, with the message, if the condition holds.
using Refusals = std::vector<std::pair<bool, std::string_view>>;

bool Rises(
    const google::protobuf::RepeatedPtrField<AccumulationConfig>& changes) {
  return std::ranges::adjacent_find(changes, std::greater_equal(),
                                    &AccumulationConfig::epoch) ==
         changes.end();
}

Refusals Impossible(const TrainerConfig& c) {
  return {
      {!c.max_time().empty() && !MaxSeconds(c).has_value(),
       R"(max_time must be "DD:HH:MM:SS", or a duration such as "90m")"},
      {IsZero(c.val_check_interval()),
       "val_check_interval must be above 0; limit_val_batches=0 turns "
       "validation off"},
      {!Rises(c.accumulate_by_epoch()),
       "accumulate_by_epoch must list its epochs in rising order"},
      {c.has_track_grad_norm() && c.track_grad_norm() <= 0 &&
           c.track_grad_norm() != -1,
       "track_grad_norm must be above 0, or inf, or -1 for none"},
      {c.has_devices() && c.devices() == 0,
       "devices must be above 0, or -1 for all"},
  };
}

Refusals Contradictory(const TrainerConfig& c) {
  return {
      {c.has_max_epochs() && c.max_epochs() >= 0 &&
           c.min_epochs() > c.max_epochs(),
       "min_epochs is above max_epochs"},
      {c.max_steps() >= 0 && c.min_steps() > c.max_steps(),
       "min_steps is above max_steps"},
      {Overfits(c) &&
           (IsSet(c.limit_train_batches()) || IsSet(c.limit_val_batches())),
       "overfit_batches takes the place of limit_train_batches and "
       "limit_val_batches; set one or the other"},
      {c.check_val_every_n_epoch() == 0 && !c.val_check_interval().has_count(),
       "check_val_every_n_epoch=0 needs a count in val_check_interval; "
       "limit_val_batches=0 turns validation off"},
      {c.accumulate_grad_batches() > 1 && !c.accumulate_by_epoch().empty(),
       "set accumulate_grad_batches or accumulate_by_epoch, not both"},
      {c.fast_dev_run() > 0 && !c.resume_from_checkpoint().empty(),
       "fast_dev_run starts at step 0; in place of resume_from_checkpoint, "
       "give model.weights"},
      {c.benchmark() && c.deterministic(),
       "benchmark chooses kernels by their timings, which deterministic rules "
       "out"},
      {c.detect_anomaly() && c.precision() == TrainerConfig::FP16_MIXED,
       "detect_anomaly would stop at the overflows that FP16_MIXED's loss "
       "scaler expects; use BF16_MIXED or FP32"},
      {c.activation_checkpointing() && c.sync_batchnorm(),
       "activation_checkpointing cannot repeat the exchanges of "
       "sync_batchnorm"},
      {!c.blocks().empty() && !c.activation_checkpointing() &&
           !absl::EqualsIgnoreCase(c.strategy(), "fsdp"),
       "blocks needs activation_checkpointing, or the strategy fsdp"},
      {c.logger_size() > 1 &&
           std::ranges::count(c.logger(), TrainerConfig::NONE) > 0,
       "logger lists NONE beside others"},
      {!c.enable_checkpointing() && !c.weights_save_path().empty(),
       "weights_save_path needs enable_checkpointing"},
      {c.accelerator() == TrainerConfig::CPU && !c.device_ids().empty(),
       "device_ids names GPUs, but accelerator is CPU"},
      {!c.device_ids().empty() && c.has_devices() &&
           c.devices() != c.device_ids_size(),
       "devices is not the number of device_ids"},
      {!c.device_ids().empty() && c.auto_select_gpus(),
       "set device_ids or auto_select_gpus, not both"},
  };
}

absl::Status CheckOptions(const TrainerConfig& config) {
  for (const Refusals& refusals : {Impossible(config), Contradictory(config)}) {
    for (const auto& [refused, message] : refusals) {
      if (refused) return absl::InvalidArgumentError(message);
    }
  }
  return absl::OkStatus();
}

[[maybe_unused]] const bool kChecked = RegisterConfigCheck(CheckOptions);

}  // namespace

std::optional<double> MaxSeconds(const TrainerConfig& config) {
  absl::Duration duration;
  if (absl::ParseDuration(config.max_time(), &duration)) {
    if (duration < absl::ZeroDuration()) return std::nullopt;
    return absl::ToDoubleSeconds(duration);
  }
  constexpr std::array<double, 4> kUnits = {86400, 3600, 60, 1};
  const std::vector<std::string_view> parts =
      absl::StrSplit(config.max_time(), ':');
  if (parts.size() != kUnits.size()) return std::nullopt;
  double seconds = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    std::uint32_t number = 0;
    if (!absl::SimpleAtoi(parts[i], &number)) return std::nullopt;
    seconds += number * kUnits[i];
  }
  return seconds;
}

std::int64_t LimitBatches(std::int64_t batches, const BatchAmountConfig& limit,
                          std::string_view field) {
  if (!IsSet(limit)) return batches;
  if (limit.has_count()) return std::min(limit.count(), batches);
  const auto left = static_cast<std::int64_t>(limit.fraction() *
                                              static_cast<double>(batches));
  if (left > 0 || limit.fraction() == 0 || batches == 0) return left;
  throw StatusError(absl::InvalidArgumentError(
      absl::StrCat("trainer.", field, ": ", limit.fraction(), " of ", batches,
                   " batches is none; raise it, or give a count")));
}

}  // namespace sconce::internal
