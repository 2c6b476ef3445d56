#include "sconce/trainer/learner.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "sconce/base/status.h"
#include "sconce/modules/find.h"
#include "sconce/modules/updateable.h"

namespace sconce {
namespace {

// Unlike Module::parameters, it builds no paths.
void ListParameters(const torch::nn::Module& module,
                    std::vector<at::Tensor>& list) {
  for (const auto& parameter : module.named_parameters(/*recurse=*/false)) {
    list.push_back(parameter.value());
  }
  for (const auto& child : module.children()) ListParameters(*child, list);
}

// Unlike LibTorch's clip_grad_norm_, it does not wait for the device.
void ClipGradients(const TensorDict& parameters, double max_norm) {
  const at::NoGradGuard no_grad;
  std::vector<at::Tensor> gradients;
  for (const auto& [name, parameter] : parameters) {
    at::Tensor& gradient = parameter.mutable_grad();
    if (!gradient.defined()) continue;
    if (gradient.is_sparse()) gradient = gradient.to_dense();
    gradients.push_back(gradient);
  }
  if (gradients.empty()) return;
  const at::Tensor norm =
      at::linalg_vector_norm(at::stack(at::_foreach_norm(gradients)));
  at::_foreach_mul_(gradients, (max_norm / (norm + 1e-6)).clamp_max(1));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Learner>> Learner::Create(
    std::shared_ptr<Model> model, const LearnerOptions& options) {
  if (model == nullptr) return absl::InvalidArgumentError("the model is null");
  if (!(options.gradient_clip_val >= 0)) {
    return absl::InvalidArgumentError("gradient_clip_val must be at least 0");
  }
  auto optimizer = Optimizer::FromConfig(options.optimizer);
  ABSL_RETURN_IF_ERROR(WithContext(optimizer.status(), "optimizer"));
  auto schedule = Schedule::FromConfig(options.schedule);
  ABSL_RETURN_IF_ERROR(WithContext(schedule.status(), "schedule"));
  return absl::WrapUnique(new Learner(std::move(model), *std::move(optimizer),
                                      *std::move(schedule),
                                      options.gradient_clip_val));
}

Learner::Learner(std::shared_ptr<Model> model,
                 std::shared_ptr<Optimizer> optimizer, Schedule schedule,
                 double gradient_clip_val)
    : model_(std::move(model)),
      optimizer_(std::move(optimizer)),
      schedule_(std::move(schedule)),
      gradient_clip_val_(gradient_clip_val),
      monitor_(model_.get()) {}

Loss Learner::Step(const TensorDict& batch, std::int64_t epoch,
                   std::int64_t global_step) {
  UpdateTree(*model_, epoch, global_step);
  optimizer().ZeroGrad();

  TensorDict outputs = model_->forward(batch);
  forward_->Pass(outputs);
  Loss loss = model_->ComputeLoss(batch, outputs);
  loss_->Pass(loss.value);
  TORCH_CHECK(loss.value.defined() && loss.value.numel() == 1,
              "the loss must be one number");
  TORCH_CHECK(loss.value.requires_grad(),
              "the loss depends on no parameter that is being trained");

  loss.value.backward();
  if (!backward_->idle()) PassGradients();
  if (gradient_clip_val_ > 0) {
    ClipGradients(optimizer_->parameters(), gradient_clip_val_);
  }
  optimizer_->Step(schedule_.Factor(global_step));
  if (!update_->idle()) PassParameters();

  UpdateTreeEnd(*model_, epoch, global_step);
  return {.value = loss.value.detach(),
          .weight = loss.weight.defined() ? loss.weight.detach() : loss.weight};
}

std::vector<double> Learner::LearningRates(std::int64_t global_step) const {
  std::vector<double> rates = optimizer_->learning_rates();
  for (double& rate : rates) rate *= schedule_.Factor(global_step);
  return rates;
}

Optimizer& Learner::optimizer() {
  FollowParameters();
  return *optimizer_;
}

void Learner::FollowParameters() {
  std::vector<at::Tensor> now;
  now.reserve(parameters_.size());
  ListParameters(*model_, now);
  const auto same = [](const at::Tensor& a, const at::Tensor& b) {
    return a.is_same(b);
  };
  if (std::ranges::equal(now, parameters_, same)) return;
  optimizer_->SetParameters(FindParameters(*model_));
  parameters_ = std::move(now);
}

void Learner::PassGradients() {
  const at::NoGradGuard no_grad;
  const TensorDict parameters = optimizer_->parameters();
  TensorDict gradients;
  for (const auto& [name, parameter] : parameters) {
    if (parameter.grad().defined()) gradients.Set(name, parameter.grad());
  }
  backward_->Pass(gradients);
  for (const auto& [name, gradient] : gradients) {
    parameters.at(name).mutable_grad() = gradient;
  }
}

void Learner::PassParameters() {
  const at::NoGradGuard no_grad;
  const TensorDict parameters = optimizer_->parameters();
  TensorDict passed = parameters;
  update_->Pass(passed);
  for (const auto& [name, value] : passed) {
    if (!value.is_same(parameters.at(name))) parameters.at(name).copy_(value);
  }
}

}  // namespace sconce
