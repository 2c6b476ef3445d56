#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>

#include "sconce/modules/metric.h"
#include "sconce/modules/metrics/inputs.h"
#include "sconce/modules/metrics/regression.pb.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

using internal::Residuals;

template <typename ConfigType>
class RegressionMetric : public Metric {
 public:
  using Config = ConfigType;

  RegressionMetric(const Config&, const DataSpec& data) {
    internal::ExpectRegression(data);
  }
};

TensorDict SumOverSamples(const at::Tensor& values) {
  return {{"sum", values.sum(0)},
          {"count", at::scalar_tensor(values.size(0), values.options())}};
}

at::Tensor MeanOverSamples(const TensorDict& state) {
  return state.at("sum") / state.at("count");
}

class Rmse : public RegressionMetric<RmseConfig> {
 public:
  using RegressionMetric::RegressionMetric;

  TensorDict Observe(const EvaluatedBatch& evaluated) const override {
    return SumOverSamples(Residuals(evaluated).error.square());
  }

  TensorDict Compute(const TensorDict& state) const override {
    return {{"rmse", MeanOverSamples(state).sqrt().mean()}};
  }
};
SCONCE_REGISTER(Metric, Rmse);

class Mae : public RegressionMetric<MaeConfig> {
 public:
  using RegressionMetric::RegressionMetric;

  TensorDict Observe(const EvaluatedBatch& evaluated) const override {
    return SumOverSamples(Residuals(evaluated).error.abs());
  }

  TensorDict Compute(const TensorDict& state) const override {
    return {{"mae", MeanOverSamples(state).mean()}};
  }
};
SCONCE_REGISTER(Metric, Mae);

// Keeps the targets' squared distances from their mean, as "spread". The mean
// is measured from one of the targets, the "origin", so that a large offset
// costs no digits and a constant target has a spread of exactly 0.
class R2 : public RegressionMetric<R2Config> {
 public:
  using RegressionMetric::RegressionMetric;

  TensorDict Observe(const EvaluatedBatch& evaluated) const override {
    const Residuals residuals(evaluated);
    const at::Tensor origin = residuals.target.slice(0, 0, 1).sum(0);
    const at::Tensor shifted = residuals.target - origin;
    const at::Tensor mean =
        shifted.sum(0) / std::max<std::int64_t>(shifted.size(0), 1);
    TensorDict state = SumOverSamples(residuals.error.square());
    state.Merge({{"origin", origin},
                 {"mean", mean},
                 {"spread", (shifted - mean).square().sum(0)}});
    return state;
  }

  TensorDict Merge(std::span<const TensorDict> states) const override {
    TensorDict total = states.front();
    for (const TensorDict& state : states.subspan(1))
      total = Join(total, state);
    return total;
  }

  TensorDict Compute(const TensorDict& state) const override {
    const at::Tensor& errors = state.at("sum");
    const at::Tensor& spread = state.at("spread");
    // As in scikit-learn, a constant target scores 1 if it is hit, and else 0.
    const at::Tensor each =
        at::where((spread == 0) & ~errors.isnan(),
                  (errors == 0).to(at::kDouble), 1 - errors / spread);
    return {{"r2", at::where(state.at("count") >= 2, each.mean(),
                             std::numeric_limits<double>::quiet_NaN())}};
  }

 private:
  // The pairwise update of Chan, Golub and LeVeque.
  static TensorDict Join(const TensorDict& a, const TensorDict& b) {
    const at::Tensor count = a.at("count") + b.at("count");
    const at::Tensor share = b.at("count") / count.clamp_min(1);
    const at::Tensor origin =
        at::where(a.at("count") > 0, a.at("origin"), b.at("origin"));
    const at::Tensor gap =
        (b.at("origin") - origin) + (b.at("mean") - a.at("mean"));
    return {{"sum", a.at("sum") + b.at("sum")},
            {"count", count},
            {"origin", origin},
            {"mean", a.at("mean") + gap * share},
            {"spread", a.at("spread") + b.at("spread") +
                           gap.square() * a.at("count") * share}};
  }
};
SCONCE_REGISTER(Metric, R2);

}  // namespace
}  // namespace sconce
