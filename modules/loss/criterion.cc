#include "sconce/modules/loss/criterion.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <span>
#include <vector>

#include "absl/strings/str_join.h"
#include "sconce/modules/module.pb.h"

namespace sconce::internal {
namespace {

// Up to this many standard deviations from 0, float32 rounds a target by less
// than 1e-4 of one.
constexpr double kMostOffset = 1024;

at::Tensor OnePerTarget(const DataSpec& data, std::vector<double> values,
                        double otherwise) {
  const std::size_t count = data.target_names.size();
  TORCH_CHECK(count > 0, "the data names no targets for regression");
  if (values.empty()) values.assign(count, otherwise);
  TORCH_CHECK(values.size() == count, "the data has ", count,
              " targets, but a mean or deviation for ", values.size());
  return at::tensor(values, at::kDouble);
}

// A class that does not occur gets the weight 1.
at::Tensor BalancedWeights(const DataSpec& data) {
  TORCH_CHECK(data.target_names.empty(),
              "balanced is for classes, but the data's targets are quantities");
  TORCH_CHECK(!data.class_counts.empty() &&
                  (!data.multi_label || data.counted_samples > 0),
              "balanced needs data that counts its classes; set class_weights");
  const at::Tensor counts = at::tensor(data.class_counts).to(at::kDouble);
  const at::Tensor occurs = counts > 0;
  if (!data.multi_label) {
    return at::where(occurs, counts.sum() / (occurs.sum() * counts), 1);
  }
  const at::Tensor negatives = data.counted_samples - counts;
  return at::where(occurs & (negatives > 0), negatives / counts, 1);
}

void CheckFitsClasses(const LossConfig& config, bool multi_label) {
  const LossConfig::Kind fitting = multi_label
                                       ? LossConfig::BINARY_CROSS_ENTROPY
                                       : LossConfig::CROSS_ENTROPY;
  TORCH_CHECK(!config.has_kind() || config.kind() == fitting,
              "model.loss.kind is ", LossConfig::Kind_Name(config.kind()),
              ", but the targets are ",
              multi_label ? "multi-label" : "one class each", ", which need ",
              LossConfig::Kind_Name(fitting), "; unset it, or set data.task");
}

void CheckFitsQuantities(const LossConfig& config) {
  TORCH_CHECK(!config.has_kind() || config.kind() == LossConfig::MSE ||
                  config.kind() == LossConfig::L1 ||
                  config.kind() == LossConfig::HUBER,
              "model.loss.kind is ", LossConfig::Kind_Name(config.kind()),
              ", but the targets are quantities, which need MSE, L1 or HUBER");
  TORCH_CHECK(config.class_weights().empty() && !config.balanced() &&
                  config.label_smoothing() == 0,
              "model.loss: class_weights, balanced and label_smoothing are for "
              "classes, but the targets are quantities");
}

at::Tensor InFloatAtLeast(const at::Tensor& values) {
  return values.to(at::promote_types(values.scalar_type(), at::kFloat));
}

// With a class for each pixel, CUDA's own sum has no fixed order.
at::Tensor SumOfLosses(const at::Tensor& scores, const at::Tensor& target,
                       const at::Tensor& weights, double smoothing) {
  const bool by_itself = scores.dim() > 2 && scores.is_cuda();
  const at::Tensor losses = at::cross_entropy_loss(
      scores, target, weights,
      by_itself ? at::Reduction::None : at::Reduction::Sum, Criterion::kIgnored,
      smoothing);
  return by_itself ? losses.sum() : losses;
}

}  // namespace

void Criterion::Configure(const LossConfig& config, const DataSpec& data) {
  multi_label_ = data.multi_label;
  per_position_ = !data.target_shape.empty();
  if (config.ByteSizeLong() == 0) return;
  TORCH_CHECK(!config.has_huber_delta() || config.kind() == LossConfig::HUBER,
              "huber_delta is only for kind: HUBER");
  config_ = std::make_shared<LossConfig>(config);
  const std::vector<double> given(config.class_weights().begin(),
                                  config.class_weights().end());
  TORCH_CHECK(given.empty() || !config.balanced(),
              "set class_weights or balanced, not both");
  if (config.balanced()) class_weights_ = BalancedWeights(data);
  if (given.empty()) return;
  TORCH_CHECK(
      std::ssize(given) >= data.num_classes, "class_weights has ", given.size(),
      " values, but the data has ", data.num_classes, " classes, in the order ",
      absl::StrJoin(
          std::span(data.class_names)
              .first(std::min<std::size_t>(data.class_names.size(), 20)),
          ", "));
  TORCH_CHECK(std::ranges::max(given) > 0, "class_weights are all 0");
  class_weights_ = at::tensor(given, at::kDouble);
}

void Criterion::ScaleTargets(torch::nn::Module& owner, const DataSpec& data) {
  const at::Tensor mean = OnePerTarget(data, data.target_means, 0);
  const at::Tensor deviation =
      OnePerTarget(data, data.target_deviations, 1).to(at::kFloat);
  deviation.masked_fill_(deviation == 0, 1);  // A constant target.
  is_wide_ = !data.float32_targets &&
             (mean.abs() > kMostOffset * deviation).any().item<bool>();
  mean_ = owner.register_buffer("target_mean",
                                is_wide_ ? mean : mean.to(at::kFloat));
  deviation_ = owner.register_buffer("target_deviation", deviation);
}

TensorDict Criterion::Outputs(const at::Tensor& head) const {
  if (!regresses()) return {{"logits", head}};
  // The buffers' types promote the result, under autocast too.
  return {{"prediction", head * deviation_ + mean_}};
}

at::Tensor Criterion::WeightsFor(const at::Tensor& logits) {
  if (!class_weights_.defined()) return {};
  const std::int64_t classes = logits.size(1);
  if (placed_weights_.defined() && placed_weights_.size(0) == classes &&
      placed_weights_.options().type_equal(logits.options()) &&
      placed_weights_.device() == logits.device()) {
    return placed_weights_;
  }
  const std::int64_t missing = classes - class_weights_.size(0);
  TORCH_CHECK(missing == 0 || (missing > 0 && config_->balanced()),
              "model.loss has weights for ", class_weights_.size(0),
              " classes, but the model gives ", classes);
  placed_weights_ = Place(at::constant_pad_nd(class_weights_, {0, missing}, 1),
                          logits.device(), logits.scalar_type());
  return placed_weights_;
}

Loss Criterion::ClassLoss(const at::Tensor& logits, const at::Tensor& target) {
  used_ = true;
  if (config_ != nullptr) CheckFitsClasses(*config_, multi_label_);
  const double smoothing = config_ != nullptr ? config_->label_smoothing() : 0;
  const at::Tensor scores = InFloatAtLeast(logits);
  const at::Tensor weights = WeightsFor(scores);
  if (multi_label_) {
    TORCH_CHECK(target.sizes() == scores.sizes(),
                "the multi-label targets are ", target.sizes(),
                ", but the logits are ", scores.sizes());
    const at::Tensor wanted =
        target.to(scores.scalar_type()) * (1 - smoothing) + smoothing / 2;
    return {.value = at::binary_cross_entropy_with_logits(scores, wanted, {},
                                                          weights)};
  }
  if (target.is_floating_point()) {
    // These are probabilities, of which PyTorch takes the mean over samples.
    return {.value = at::cross_entropy_loss(scores, target, weights,
                                            at::Reduction::Mean, kIgnored,
                                            smoothing)};
  }
  // Sums, since the mean over no targets is NaN.
  const at::Tensor sum = SumOfLosses(scores, target, weights, smoothing);
  const at::Tensor counted = target.ne(kIgnored);
  const at::Tensor count = counted.sum();
  Loss loss = {.value = sum / count.clamp_min(1), .weight = count};
  if (weights.defined()) {
    loss.count = count;
    loss.weight = (weights.take(target * counted) * counted).sum();
    loss.value = sum / loss.weight.masked_fill(loss.weight == 0, 1);
  }
  if (!at::GradMode::is_enabled() && (weights.defined() || smoothing > 0)) {
    loss.cross_entropy =
        SumOfLosses(scores, target, {}, 0) / count.clamp_min(1);
  }
  return loss;
}

// In 64 bits, so that the accuracy does not depend on the batch size.
at::Tensor Criterion::Accuracy(const at::Tensor& logits,
                               const at::Tensor& target) const {
  if (multi_label_)
    return (logits > 0).eq(target > 0.5).all(1).mean(at::kDouble);
  return logits.argmax(1).eq(target).sum(at::kDouble) /
         target.ne(kIgnored).sum().clamp_min(1);
}

Loss Criterion::RegressionLoss(const TensorDict& batch,
                               const TensorDict& outputs) {
  const at::Tensor& prediction = outputs.at("prediction");
  const at::Tensor& target = batch.at(
      is_wide_ && batch.contains(kFloat64Target) ? kFloat64Target : "target");
  at::Tensor errors = prediction - target.reshape_as(prediction);
  if (is_wide_) errors = errors.to(deviation_.scalar_type());
  return ErrorLoss(errors / deviation_);
}

Loss Criterion::ErrorLoss(const at::Tensor& errors) {
  used_ = true;
  if (config_ == nullptr) return {.value = errors.square().mean()};
  CheckFitsQuantities(*config_);
  switch (config_->kind()) {
    case LossConfig::L1:
      return {.value = errors.abs().mean()};
    case LossConfig::HUBER:
      return {.value = at::huber_loss(
                  errors, at::zeros_like(errors), at::Reduction::Mean,
                  config_->has_huber_delta() ? config_->huber_delta() : 1)};
    default:
      return {.value = errors.square().mean()};
  }
}

void CheckLossSettingsWereUsed(Model& model) {
  auto* const owner = dynamic_cast<WithCriterion*>(&model);
  TORCH_CHECK(owner == nullptr || !owner->criterion().was_ignored(),
              "model.loss is set, but this model computes a loss of its own; "
              "remove model.loss");
}

}  // namespace sconce::internal
