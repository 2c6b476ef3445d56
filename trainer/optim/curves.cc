// The curves that are closed functions of their position.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <optional>

#include "sconce/config/validate.h"
#include "sconce/modules/configurable.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/optim/curves.pb.h"
#include "sconce/trainer/optim/linear.pb.h"
#include "sconce/trainer/optim/schedule.h"

namespace sconce {
namespace {

double Fraction(std::int64_t part, std::int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

// Goes from 0 to 1 as `fraction` does, along half a cosine.
double Eased(double fraction) {
  return (1 - std::cos(std::numbers::pi * fraction)) / 2;
}

// A curve whose config says all about it.
template <typename ConfigProto>
class OpenEnded : public RateCurve, public Configurable<ConfigProto> {
 public:
  using Configurable<ConfigProto>::Configurable;

  bool needs_length() const override { return false; }
  double warmup_target() const override { return Factor(0, 0); }
};

class Constant : public OpenEnded<ConstantCurveConfig> {
 public:
  using OpenEnded::OpenEnded;

  double Factor(std::int64_t done, std::int64_t /*steps*/) const override {
    const bool over =
        config().has_total_iters() && done >= config().total_iters();
    return over ? 1 : config().factor();
  }
};
SCONCE_REGISTER(RateCurve, Constant);

class Linear : public RateCurve, public Configurable<schedule::LinearConfig> {
 public:
  using Configurable::Configurable;

  bool needs_length() const override { return !config().has_total_iters(); }
  double warmup_target() const override { return config().start_factor(); }

  double Factor(std::int64_t done, std::int64_t steps) const override {
    const std::int64_t length = needs_length() ? steps : config().total_iters();
    return std::lerp(config().start_factor(), config().end_factor(),
                     Fraction(std::min(done, length), length));
  }
};
SCONCE_REGISTER(RateCurve, Linear);

class Stairs : public OpenEnded<StepCurveConfig> {
 public:
  using OpenEnded::OpenEnded;

  double Factor(std::int64_t done, std::int64_t /*steps*/) const override {
    const std::int64_t drops = done / config().step_size();
    return std::pow(config().gamma(), drops);
  }
};
SCONCE_REGISTER(RateCurve, Stairs);

class MultiStep : public OpenEnded<MultiStepConfig> {
 public:
  using OpenEnded::OpenEnded;

  double Factor(std::int64_t done, std::int64_t /*steps*/) const override {
    const auto passed = [&](std::int64_t milestone) {
      return milestone <= done;
    };
    return std::pow(config().gamma(),
                    std::ranges::count_if(config().milestones(), passed));
  }
};
SCONCE_REGISTER(RateCurve, MultiStep);

class Exponential : public OpenEnded<ExponentialConfig> {
 public:
  using OpenEnded::OpenEnded;

  double Factor(std::int64_t done, std::int64_t /*steps*/) const override {
    return std::pow(config().gamma(), done);
  }
};
SCONCE_REGISTER(RateCurve, Exponential);

class CosineRestarts : public OpenEnded<CosineRestartsConfig> {
 public:
  using OpenEnded::OpenEnded;

  double Factor(std::int64_t done, std::int64_t /*steps*/) const override {
    // In doubles, a period that grows cannot overflow.
    auto period = static_cast<double>(config().t_0());
    auto position = static_cast<double>(done);
    if (config().t_mult() == 1) position = std::fmod(position, period);
    while (position >= period) {
      position -= period;
      period *= config().t_mult();
    }
    return std::lerp(1.0, config().floor(), Eased(position / period));
  }
};
SCONCE_REGISTER(RateCurve, CosineRestarts);

absl::Status CheckPhases(const OneCycleConfig& config) {
  if (!config.three_phase() || config.pct_start() <= 0.5)
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      "with three_phase, pct_start must be at most 0.5, to leave time to fall");
}

[[maybe_unused]] const bool kChecked = RegisterConfigCheck(CheckPhases);

class OneCycle : public RateCurve, public Configurable<OneCycleConfig> {
 public:
  using Configurable::Configurable;

  double warmup_target() const override { return 1 / config().div_factor(); }

  double Factor(std::int64_t done, std::int64_t steps) const override {
    const double start = warmup_target();
    return Cycle(done, steps, start, 1, start / config().final_div_factor());
  }

  std::optional<double> Momentum(std::int64_t done,
                                 std::int64_t steps) const override {
    if (!config().cycle_momentum()) return std::nullopt;
    const double highest = config().max_momentum();
    return Cycle(done, steps, highest, config().base_momentum(), highest);
  }

 private:
  // A value that goes from `start` to `turn`, and from there to `end`.
  double Cycle(std::int64_t done, std::int64_t steps, double start, double turn,
               double end) const {
    const auto now = static_cast<double>(done);
    const auto phase = [&](double first, double last, double from, double to) {
      const double fraction = last > first ? (now - first) / (last - first) : 1;
      const bool is_linear = config().anneal_strategy() == Config::LINEAR;
      return std::lerp(from, to, is_linear ? fraction : Eased(fraction));
    };
    const double peak = config().pct_start() * static_cast<double>(steps) - 1;
    const auto last = static_cast<double>(steps - 1);
    if (now <= peak) return phase(0, peak, start, turn);
    if (!config().three_phase()) return phase(peak, last, turn, end);
    if (now <= 2 * peak) return phase(peak, 2 * peak, turn, start);
    return phase(2 * peak, last, start, end);
  }
};
SCONCE_REGISTER(RateCurve, OneCycle);

}  // namespace
}  // namespace sconce
