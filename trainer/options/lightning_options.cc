#include "sconce/trainer/options/lightning_options.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/config/validate.h"
#include "sconce/trainer/callbacks/swa.pb.h"

namespace sconce::internal {
namespace {

absl::Status CheckLightningOptions(const TrainerConfig& config) {
  const auto is_unset_or = [](const std::string& value, std::string_view name) {
    return value.empty() || absl::EqualsIgnoreCase(value, name);
  };
  const std::pair<bool, std::string_view> refusals[] = {
      {!is_unset_or(config.amp_backend(), "native"),
       "amp_backend can only be native, since Apex needs Python; set precision "
       "to FP16_MIXED or BF16_MIXED"},
      {!config.amp_level().empty(),
       "amp_level is Apex's, which needs Python; set precision to FP16_MIXED "
       "or BF16_MIXED"},
      {config.ipus() > 0,
       "ipus must be 0, since LibTorch has no IPU back end; choose cpu or gpu "
       "with accelerator"},
      {!is_unset_or(config.strategy(), "auto") &&
           !is_unset_or(config.strategy(), "ddp") &&
           !is_unset_or(config.strategy(), "fsdp"),
       R"(strategy must be "auto", "ddp" or "fsdp")"}};
  for (const auto& [refused, message] : refusals) {
    if (refused) return absl::InvalidArgumentError(message);
  }
  return absl::OkStatus();
}

[[maybe_unused]] const bool kChecked =
    RegisterConfigCheck(CheckLightningOptions);

}  // namespace

std::vector<NamedCallback> CallbacksOf(const TrainerConfig& config) {
  std::vector<NamedCallback> all;
  bool lacks_swa = config.stochastic_weight_avg();
  for (const CallbackConfig& slot : config.callbacks()) {
    all.push_back({absl::StrCat("trainer.callbacks[", all.size(), "]"), slot});
    lacks_swa &= !slot.HasExtension(swa);
  }
  if (lacks_swa) {
    all.push_back({.field = "trainer.stochastic_weight_avg"});
    all.back().config.MutableExtension(swa);
  }
  return all;
}

}  // namespace sconce::internal
