#ifndef SCONCE_MODULES_LOSS_CRITERION_H_
#define SCONCE_MODULES_LOSS_CRITERION_H_

#include <torch/nn/module.h>

#include <cstdint>
#include <memory>

#include "sconce/modules/device/placement.h"
#include "sconce/modules/model.h"

namespace sconce {

class LossConfig;

namespace internal {

// What lies between a model's last layer and its loss: the meaning of the
// outputs, the scaling of quantities, and the settings of `model.loss`. Its
// methods throw for settings that do not fit the data or the tensors.
class Criterion {
 public:
  // A class that counts in neither the loss nor the metrics.
  static constexpr std::int64_t kIgnored = -100;

  // BuildModule calls it for every model that has a criterion.
  void Configure(const LossConfig& config, const DataSpec& data);

  // Makes the model regress on the targets that `data` names, and gives `owner`
  // the buffers "target_mean" and "target_deviation". Means that dwarf their
  // standard deviations are kept in 64 bits, and then so are predictions.
  void ScaleTargets(torch::nn::Module& owner, const DataSpec& data);

  bool regresses() const { return mean_.defined(); }
  bool is_multi_label() const { return multi_label_; }
  // Whether the loss is just the cross-entropy of one class for each sample.
  bool is_plain() const {
    return !regresses() && !multi_label_ && !per_position_ && !config_;
  }
  // Whether there are settings, and no loss has been computed with them.
  bool was_ignored() const { return config_ != nullptr && !used_; }

  // Returns the last layer's result as "logits", or scaled as "prediction".
  TensorDict Outputs(const at::Tensor& head) const;

  // `logits` is [samples, classes, ...], and `target` lacks the classes, unless
  // the data is multi-label.
  Loss ClassLoss(const at::Tensor& logits, const at::Tensor& target);
  // Returns the share of right classes, or of samples with all labels right.
  at::Tensor Accuracy(const at::Tensor& logits, const at::Tensor& target) const;

  // Returns the loss of the outputs' "prediction" against the batch's "target".
  Loss RegressionLoss(const TensorDict& batch, const TensorDict& outputs);
  // Returns the loss of errors that need no scaling.
  Loss ErrorLoss(const at::Tensor& errors);

  at::Tensor float64_mean() const { return is_wide_ ? mean_ : at::Tensor(); }

 private:
  at::Tensor WeightsFor(const at::Tensor& logits);

  // Null without settings.
  std::shared_ptr<const LossConfig> config_;
  bool used_ = false;
  bool multi_label_ = false;
  bool per_position_ = false;
  // Undefined if the classes weigh alike.
  at::Tensor class_weights_;
  // The same, as the last logits needed them.
  at::Tensor placed_weights_;
  at::Tensor mean_;
  at::Tensor deviation_;
  bool is_wide_ = false;
};

// A second base for a Model whose loss `model.loss` can change.
class WithCriterion : public KeepsFloat64 {
 public:
  Criterion& criterion() { return criterion_; }
  at::Tensor float64_buffer() const final { return criterion_.float64_mean(); }

 private:
  Criterion criterion_;
};

// Throws if `model` has settings in `model.loss`, and has computed its loss
// without them. Call it after ComputeLoss.
void CheckLossSettingsWereUsed(Model& model);

}  // namespace internal
}  // namespace sconce

#endif  // SCONCE_MODULES_LOSS_CRITERION_H_
