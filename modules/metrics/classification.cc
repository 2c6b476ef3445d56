// The metrics that count decisions.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>

#include "sconce/modules/metric.h"
#include "sconce/modules/metrics/classification.pb.h"
#include "sconce/modules/metrics/inputs.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

using internal::Decisions;
using internal::LabelDecisions;

// How often each of 0 to size - 1 is in `values` where `mask` holds. Unlike
// bincount, it does not wait for the device.
at::Tensor Tally(const at::Tensor& values, const at::Tensor& mask,
                 std::int64_t size) {
  return at::zeros({size}, values.options())
      .scatter_add_(0, values, mask.to(at::kLong));
}

TensorDict CountHits(const at::Tensor& hit, const Decisions& decisions) {
  return {{"hits", (hit & decisions.counted).sum()},
          {"count", decisions.counted.sum()}};
}

at::Tensor ShareOfHits(const TensorDict& state) {
  return state.at("hits").to(at::kDouble) / state.at("count");
}

class Accuracy : public Metric {
 public:
  using Config = AccuracyConfig;

  Accuracy(const Config&, const DataSpec& data)
      : multi_label_(data.multi_label) {
    internal::ExpectClasses(data);
  }

  TensorDict Observe(const EvaluatedBatch& evaluated) const override {
    if (multi_label_) {
      const LabelDecisions labels(evaluated);
      const at::Tensor hit = ((labels.logits > 0) == labels.applies).all(1);
      return {{"hits", hit.sum()}, {"count", at::ones_like(hit).sum()}};
    }
    const Decisions decisions(evaluated);
    return CountHits(decisions.logits.argmax(1) == decisions.target, decisions);
  }

  TensorDict Compute(const TensorDict& state) const override {
    return {{"accuracy", ShareOfHits(state)}};
  }

 private:
  bool multi_label_;
};
SCONCE_REGISTER(Metric, Accuracy);

class TopK : public Metric {
 public:
  using Config = TopKConfig;

  TopK(const Config& config, const DataSpec& data) {
    const std::int64_t classes = internal::ExpectOneClassEach(data);
    if (config.has_k()) {
      k_ = config.k();
    } else if (classes > 0) {
      k_ = std::clamp<std::int64_t>(classes - 1, 1, k_);
    }
    if (classes > 0) CheckFits(classes);
  }

  TensorDict Observe(const EvaluatedBatch& evaluated) const override {
    const Decisions decisions(evaluated);
    CheckFits(decisions.classes());
    const at::Tensor& logits = decisions.logits;
    const at::Tensor target = decisions.target.unsqueeze(1);
    const at::Tensor own = logits.gather(1, target);
    // Of equal logits the later class is ahead, as in scikit-learn. So is NaN.
    const at::Tensor later =
        at::arange(decisions.classes(), target.options()) > target;
    const at::Tensor behind = at::where(later, logits < own, logits <= own);
    return CountHits(behind.sum(1) > decisions.classes() - k_, decisions);
  }

  TensorDict Compute(const TensorDict& state) const override {
    return {{"top_" + std::to_string(k_), ShareOfHits(state)}};
  }

 private:
  void CheckFits(std::int64_t classes) const {
    TORCH_CHECK(k_ <= classes, "k is ", k_, ", but there are only ", classes,
                " classes");
  }

  std::int64_t k_ = 5;
};
SCONCE_REGISTER(Metric, TopK);

// A class's right predictions, over the mean of its predictions and its samples
// in the given proportion. `kRight` is -1 to make their union of their sum.
template <typename ConfigType, int kPredicted, int kActual, int kRight = 0>
class ClassRatio : public Metric {
 public:
  using Config = ConfigType;

  ClassRatio(const Config& config, const DataSpec& data)
      : average_(config.average()),
        name_(config.name()),
        multi_label_(data.multi_label) {
    CheckFits(average_ == Averaging::BINARY ? internal::ExpectOneClassEach(data)
                                            : internal::ExpectClasses(data));
  }

  TensorDict Observe(const EvaluatedBatch& evaluated) const override {
    if (multi_label_) {
      const LabelDecisions labels(evaluated);
      const at::Tensor predicted = labels.logits > 0;
      return {{"right", (predicted & labels.applies).sum(0)},
              {"predicted", predicted.sum(0)},
              {"actual", labels.applies.sum(0)}};
    }
    const Decisions decisions(evaluated);
    const std::int64_t classes = decisions.classes();
    CheckFits(classes);
    const at::Tensor predicted = decisions.logits.argmax(1);
    const at::Tensor right =
        decisions.counted & (predicted == decisions.target);
    return {{"right", Tally(predicted, right, classes)},
            {"predicted", Tally(predicted, decisions.counted, classes)},
            {"actual", Tally(decisions.target, decisions.counted, classes)}};
  }

  TensorDict Compute(const TensorDict& state) const override {
    const at::Tensor& predicted = state.at("predicted");
    const at::Tensor& actual = state.at("actual");
    const at::Tensor& right = state.at("right");
    const at::Tensor part =
        right.to(at::kDouble) * (kPredicted + kActual + kRight);
    const at::Tensor whole =
        predicted * kPredicted + actual * kActual + right * kRight;
    if (average_ == Averaging::MICRO)
      return {{name_, part.sum() / whole.sum()}};
    const at::Tensor each = part / whole.clamp_min(1);
    if (average_ == Averaging::BINARY) {
      return {{name_, at::where(actual.sum() > 0, each[1],
                                std::numeric_limits<double>::quiet_NaN())}};
    }
    if (multi_label_ && average_ == Averaging::MACRO) {
      return {{name_, each.mean()}};
    }
    const at::Tensor weights =
        average_ == Averaging::WEIGHTED ? actual : predicted + actual > 0;
    return {{name_, (each * weights).sum() / weights.sum()}};
  }

 private:
  void CheckFits(std::int64_t classes) const {
    if (average_ == Averaging::BINARY) internal::ExpectTwoClasses(classes);
  }

  Averaging::Kind average_;
  std::string name_;
  bool multi_label_;
};
using PrecisionMetric = ClassRatio<PrecisionConfig, 1, 0>;
using RecallMetric = ClassRatio<RecallConfig, 0, 1>;
using F1Metric = ClassRatio<F1Config, 1, 1>;
using IouMetric = ClassRatio<IouConfig, 1, 1, -1>;
SCONCE_REGISTER(Metric, IouMetric);
SCONCE_REGISTER(Metric, PrecisionMetric);
SCONCE_REGISTER(Metric, RecallMetric);
SCONCE_REGISTER(Metric, F1Metric);

class ConfusionMatrix : public Metric {
 public:
  using Config = ConfusionMatrixConfig;

  ConfusionMatrix(const Config&, const DataSpec& data) {
    CheckFits(internal::ExpectOneClassEach(data));
  }

  TensorDict Observe(const EvaluatedBatch& evaluated) const override {
    const Decisions decisions(evaluated);
    const std::int64_t classes = decisions.classes();
    CheckFits(classes);
    const at::Tensor cells =
        decisions.logits.argmax(1).add(decisions.target, classes);
    return {
        {"confusion_matrix", Tally(cells, decisions.counted, classes * classes)
                                 .view({classes, classes})}};
  }

  TensorDict Compute(const TensorDict& state) const override { return state; }

 private:
  static void CheckFits(std::int64_t classes) {
    constexpr std::int64_t kMostClasses = 4096;
    TORCH_CHECK(classes <= kMostClasses, "takes up to ", kMostClasses,
                " classes, but there are ", classes);
  }
};
SCONCE_REGISTER(Metric, ConfusionMatrix);

}  // namespace
}  // namespace sconce
