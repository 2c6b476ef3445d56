#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/checkpoint/state.h"
#include "sconce/config/validate.h"
#include "sconce/modules/configurable.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/optim/plateau.pb.h"
#include "sconce/trainer/optim/schedule.h"

namespace sconce {
namespace {

absl::Status CheckPlateau(const ScheduleConfig& schedule) {
  if (!schedule.HasExtension(plateau)) return absl::OkStatus();
  if (schedule.has_total_steps() ||
      schedule.interval() == ScheduleConfig::EPOCH) {
    return absl::InvalidArgumentError(
        "plateau counts validations, so leave out total_steps and interval");
  }
  const PlateauConfig& config = schedule.GetExtension(plateau);
  if (config.has_mode() || absl::StrContains(config.monitor(), "loss"))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("plateau watches ", config.monitor(),
                   "; set mode to MIN or MAX, to say which end is best"));
}

[[maybe_unused]] const bool kChecked = RegisterConfigCheck(CheckPlateau);

class Plateau : public RateCurve, public Configurable<PlateauConfig> {
 public:
  using Configurable::Configurable;

  bool needs_length() const override { return false; }
  double warmup_target() const override { return factor_; }
  std::string monitor() const override {
    return std::string(config().monitor());
  }

  double Factor(std::int64_t /*step*/, std::int64_t /*steps*/) const override {
    return factor_;
  }

  void Observe(double value) override {
    ++without_improvement_;
    if (Improves(value)) {
      best_ = value;
      without_improvement_ = 0;
    }
    if (cooldown_left_ > 0) {
      --cooldown_left_;
      without_improvement_ = 0;
    }
    if (without_improvement_ <= config().patience()) return;
    factor_ = std::max(factor_ * config().factor(), config().floor());
    cooldown_left_ = config().cooldown();
    without_improvement_ = 0;
  }

  void DeclareState(StateRegistry& state) override {
    state.Add("factor", &factor_);
    state.Add("best", &best_);
    state.Add("without_improvement", &without_improvement_);
    state.Add("cooldown_left", &cooldown_left_);
  }

 private:
  bool Improves(double value) const {
    if (!best_.has_value()) return std::isfinite(value);
    const bool is_max = config().mode() == Config::MAX;
    const double margin = is_max ? config().threshold() : -config().threshold();
    const double bar = config().threshold_mode() == Config::REL
                           ? *best_ * (1 + margin)
                           : *best_ + margin;
    return is_max ? value > bar : value < bar;
  }

  double factor_ = 1;
  std::optional<double> best_;
  std::int64_t without_improvement_ = 0;
  std::int64_t cooldown_left_ = 0;
};
SCONCE_REGISTER(RateCurve, Plateau);

}  // namespace
}  // namespace sconce
