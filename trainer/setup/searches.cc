#include "sconce/trainer/setup/searches.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

namespace sconce::internal {

std::vector<RatePoint> SweepRates(absl::FunctionRef<double(double lr)> step) {
  constexpr int kSteps = 100;
  constexpr double kFirstRate = 1e-8;
  constexpr double kSmoothing = 0.98;
  constexpr double kDivergence = 4;
  std::vector<RatePoint> curve;
  double average = 0;
  double best = std::numeric_limits<double>::infinity();
  for (int i = 0; i < kSteps; ++i) {
    const double lr =
        std::pow(kFirstRate, 1 - static_cast<double>(i) / (kSteps - 1));
    average = std::lerp(step(lr), average, kSmoothing);
    const double loss = average / (1 - std::pow(kSmoothing, i + 1));
    if (!std::isfinite(loss)) break;
    curve.push_back({lr, loss});
    // The same as four times the best, and right for a negative loss too.
    if (loss - best > (kDivergence - 1) * std::abs(best)) break;
    best = std::min(best, loss);
  }
  return curve;
}

std::optional<double> SteepestRate(const std::vector<RatePoint>& curve) {
  constexpr std::size_t kSkipped = 10;
  std::optional<double> rate;
  double steepest = 0;
  for (std::size_t i = kSkipped; i + 1 < curve.size(); ++i) {
    const RatePoint& before = curve[std::max(i - 1, kSkipped)];
    const RatePoint& after = curve[std::min(i + 1, curve.size() - 2)];
    const double slope =
        (after.loss - before.loss) / std::log(after.lr / before.lr);
    if (slope < steepest) {
      steepest = slope;
      rate = curve[i].lr;
    }
  }
  return rate;
}

std::int64_t LargestFitting(std::int64_t most, bool bisect,
                            absl::FunctionRef<bool(std::int64_t size)> fits) {
  std::int64_t good = 0;
  std::int64_t bad = std::min<std::int64_t>(2, most);
  for (; fits(bad); bad = std::min(2 * bad, most)) {
    good = bad;
    if (good == most) return most;
  }
  while ((bisect || good == 0) && bad - good > 1) {
    const std::int64_t middle = (good + bad) / 2;
    (fits(middle) ? good : bad) = middle;
  }
  return good;
}

}  // namespace sconce::internal
