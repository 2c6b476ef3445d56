#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/callback.h"
#include "sconce/trainer/callbacks/early_stopping.pb.h"
#include "sconce/trainer/optim/monitored.h"

namespace sconce {
namespace {

class EarlyStopping : public Callback {
 public:
  using Config = EarlyStoppingConfig;

  EarlyStopping(Config config, const RunOutline& run)
      : config_(std::move(config)),
        sign_(config_.mode() == Config::MAX ? -1 : 1) {
    if (run.trial_validation.has_value())
      internal::MonitoredValue(*run.trial_validation, config_.monitor(),
                               "monitor");
    OrThrow(internal::CheckMode(config_));
  }

  void OnValidationEnd(RunHandle& run, const Metrics& metrics) override {
    if (run.validation_is_extra()) return;
    const std::string reason = Judge(internal::MonitoredValue(
        metrics, config_.monitor(), "early_stopping.monitor"));
    // Before the minima, a later validation may still bring a new best.
    if (reason.empty() || !run.may_stop() || std::exchange(stopped_, true))
      return;
    run.RequestStop();
    LOG(INFO) << "Early stopping at step " << run.progress().step << ": "
              << config_.monitor() << " " << reason << ".";
  }

  void DeclareState(StateRegistry& state) override {
    state.Add("best", &best_);
    state.Add("waited", &waited_);
    state.Add("stopped", &stopped_);
  }

 private:
  // Why to stop, if at all.
  std::string Judge(double value) {
    if (config_.check_finite() && !std::isfinite(value))
      return absl::StrCat("is ", value);
    const double score = sign_ * value;
    if (config_.has_stopping_threshold() &&
        score < sign_ * config_.stopping_threshold()) {
      return "has passed the stopping threshold";
    }
    if (config_.has_divergence_threshold() &&
        score > sign_ * config_.divergence_threshold()) {
      return "has passed the divergence threshold";
    }
    if (score + config_.min_delta() < best_) {
      best_ = score;
      waited_ = 0;
      return "";
    }
    if (++waited_ < config_.patience()) return "";
    return absl::StrCat("has not improved on ", sign_ * best_, " in ", waited_,
                        waited_ == 1 ? " validation" : " validations");
  }

  Config config_;
  // Makes lower better.
  double sign_;
  double best_ = std::numeric_limits<double>::infinity();
  std::int64_t waited_ = 0;
  bool stopped_ = false;
};

SCONCE_REGISTER(Callback, EarlyStopping);

}  // namespace
}  // namespace sconce
