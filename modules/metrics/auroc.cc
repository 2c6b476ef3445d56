#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "sconce/modules/metric.h"
#include "sconce/modules/metrics/classification.pb.h"
#include "sconce/modules/metrics/inputs.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The chance that a positive outscores a negative, with a tie counting half.
double Area(const at::Tensor& scores, const at::Tensor& is_positive) {
  const at::Tensor positives = scores.masked_select(is_positive);
  const at::Tensor negatives = scores.masked_select(~is_positive).msort();
  const std::int64_t pairs = positives.numel() * negatives.numel();
  if (pairs == 0 || scores.isnan().any().item<bool>()) return kNan;
  const at::Tensor below = at::searchsorted(negatives, positives);
  const at::Tensor not_above = at::searchsorted(
      negatives, positives, /*out_int32=*/false, /*right=*/true);
  return (below + not_above).sum().item<double>() /
         (2 * static_cast<double>(pairs));
}

class Auroc : public Metric {
 public:
  using Config = AurocConfig;

  Auroc(const Config& config, const DataSpec& data)
      : average_(config.average()),
        name_(config.name()),
        multi_label_(data.multi_label) {
    CheckFits(average_ == Averaging::BINARY ? internal::ExpectOneClassEach(data)
                                            : internal::ExpectClasses(data));
  }

  TensorDict Observe(const EvaluatedBatch& evaluated) const override {
    if (multi_label_) {
      const internal::LabelDecisions labels(evaluated);
      return {{"logits", labels.logits.detach().clone()},
              {"target", labels.applies}};
    }
    const internal::Decisions decisions(evaluated);
    CheckFits(decisions.classes());
    // A copy, since the model may write its next outputs over these.
    return {{"logits", decisions.logits.detach().clone()},
            {"target", decisions.target},
            {"counted", decisions.counted}};
  }

  TensorDict Merge(std::span<const TensorDict> states) const override {
    TensorDict joined = states.front();
    joined.Transform([&](const std::string& name, const at::Tensor&) {
      std::vector<at::Tensor> parts;
      for (const TensorDict& state : states) parts.push_back(state.at(name));
      return at::cat(parts);
    });
    return joined;
  }

  TensorDict Compute(const TensorDict& state) const override {
    const at::Tensor logits = state.at("logits").to(at::kDouble);
    const at::Tensor& target = state.at("target");
    const double area =
        multi_label_ ? MeanArea(logits, target)
                     : ClassArea(logits.index({state.at("counted")}),
                                 target.masked_select(state.at("counted")));
    return {{name_, at::scalar_tensor(area, at::kDouble)}};
  }

 private:
  void CheckFits(std::int64_t classes) const {
    if (average_ == Averaging::BINARY) internal::ExpectTwoClasses(classes);
  }

  double ClassArea(const at::Tensor& logits, const at::Tensor& target) const {
    const std::int64_t classes = logits.size(1);
    if (classes == 2) {
      // It orders samples as the probability does, and never rounds to a tie.
      return Area(logits.select(1, 1) - logits.select(1, 0), target == 1);
    }
    return MeanArea(
        logits.softmax(1),
        target.unsqueeze(1) == at::arange(classes, target.options()));
  }

  // Both are [samples, classes].
  double MeanArea(const at::Tensor& scores, const at::Tensor& applies) const {
    if (average_ == Averaging::MICRO) return Area(scores, applies);
    double sum = 0;
    double weights = 0;
    for (std::int64_t i = 0; i < scores.size(1); ++i) {
      const at::Tensor is_positive = applies.select(1, i);
      const auto samples = is_positive.sum().item<double>();
      if (samples == 0) continue;
      const double weight = average_ == Averaging::WEIGHTED ? samples : 1;
      sum += weight * Area(scores.select(1, i), is_positive);
      weights += weight;
    }
    return weights > 0 ? sum / weights : kNan;
  }

  Averaging::Kind average_;
  std::string name_;
  bool multi_label_;
};
SCONCE_REGISTER(Metric, Auroc);

}  // namespace
}  // namespace sconce
