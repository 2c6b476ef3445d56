#include "sconce/trainer/learner.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/modules/device/autocast.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/kernels/step/backward.h"
#include "sconce/modules/logger.h"
#include "sconce/modules/loss/without_logits.h"
#include "sconce/modules/tree/frozen_batch_norms.h"
#include "sconce/modules/updateable.h"
#include "sconce/trainer/device/precision.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/device/skips_on_device.h"
#include "sconce/trainer/distributed/model_shards.h"
#include "sconce/trainer/profiling/sections.h"
#include "sconce/trainer/step/activation_checkpointing.h"

namespace sconce {
namespace {

using Members = std::span<internal::OptimizerSet::Member>;

TensorDict ParametersOf(Members members) {
  TensorDict all;
  for (const auto& member : members) all.Merge(member.optimizer->parameters());
  return all;
}

// Taps see dense gradients. One that they leave alone stays sparse, so that
// looking changes no result.
void PassGradients(const TapPoint& point, const TensorDict& parameters) {
  TensorDict gradients;
  for (const auto& [name, parameter] : parameters) {
    if (parameter.grad().defined())
      gradients.Set(name, parameter.grad().to_dense());
  }
  point.Pass(gradients);
  for (const auto& [name, gradient] : gradients) {
    at::Tensor& own = parameters.at(name).mutable_grad();
    const bool stays = own.defined() && own.is_sparse() && gradient.defined() &&
                       !gradient.is_sparse() && own.to_dense().equal(gradient);
    if (!stays) own = gradient;
  }
}

void PassParameters(const TapPoint& point, const TensorDict& parameters) {
  TensorDict passed = parameters;
  point.Pass(passed);
  for (const auto& [name, value] : passed) {
    if (!value.is_same(parameters.at(name))) parameters.at(name).copy_(value);
  }
}

void SetSkipFlag(const std::optional<at::Tensor>& flag, Optimizer& optimizer) {
  for (std::size_t i = 0; i < optimizer.rates().size(); ++i) {
    dynamic_cast<internal::SkipsOnDevice&>(optimizer.InstanceFor(i))
        .set_skip_flag(flag);
  }
}

// `overflowed` may be undefined. Only the host can skip another optimizer's
// update, and must then wait for the device.
void StepUnless(const at::Tensor& overflowed,
                const internal::OptimizerSet::Member& member) {
  Optimizer& optimizer = *member.optimizer;
  if (overflowed.defined() && !overflowed.is_cpu() &&
      dynamic_cast<internal::SkipsOnDevice*>(&optimizer) != nullptr) {
    SetSkipFlag(overflowed, optimizer);
    const absl::Cleanup clear = [&] { SetSkipFlag(std::nullopt, optimizer); };
    optimizer.Step(member.rates);
  } else if (!overflowed.defined() || overflowed.item<float>() == 0) {
    optimizer.Step(member.rates);
  }
}

// An optimizer with a closure needs the loss's true gradients at every try.
absl::Status CheckClosures(Members members, const LearnerOptions& options,
                           bool has_custom_step) {
  for (const auto& member : members) {
    if (!member.optimizer->needs_closure()) continue;
    const auto refuse = [&](std::string_view what) {
      return absl::InvalidArgumentError(absl::StrCat(
          member.field,
          "optimizer: computes the loss many times in a step, so it cannot ",
          what));
    };
    if (options.precision == TrainerConfig::FP16_MIXED)
      return refuse("skip one that overflows; use another trainer.precision");
    if (options.gradient_clip_val > 0) {
      return refuse(
          "follow clipped gradients; set trainer.gradient_clip_val to 0");
    }
    if (members.size() > 1 && !has_custom_step) {
      return refuse(
          "share one with other optimizers; give each its turn in a "
          "CustomStep");
    }
  }
  return absl::OkStatus();
}

}  // namespace

// The updates of one step.
class Learner::Update : public Updater {
 public:
  Update(Learner& learner, std::span<const SizedBatch> batches)
      : learner_(learner), batches_(batches) {}

  Loss Minimize(std::string_view optimizer, LossFunction loss) override {
    const Members one(&learner_.optimizers_.Find(optimizer), 1);
    only_.clear();
    for (const auto& [name, parameter] : ParametersOf(one)) {
      if (parameter.requires_grad()) only_.push_back(parameter);
    }
    TORCH_CHECK(!only_.empty(), "the optimizer \"", optimizer,
                "\" has no parameter that is being trained");
    log_suffix_ =
        optimizer == kMainOptimizer ? "" : "/" + std::string(optimizer);
    return Run(one, loss);
  }

  std::span<const SizedBatch> batches() const override { return batches_; }

  Loss Run(Members members, LossFunction function) {
    Loss loss = members.front().optimizer->needs_closure()
                    ? StepWithClosure(members, function)
                    : StepOnce(members, function);
    if (!learner_.update_->idle()) {
      const at::NoGradGuard no_grad;
      PassParameters(*learner_.update_, ParametersOf(members));
    }
    return loss;
  }

 private:
  Loss StepOnce(Members members, LossFunction function) const {
    for (const auto& member : members) member.optimizer->ZeroGrad();
    Loss loss = Differentiate(members, function);
    const internal::TimedSection section("optimizer");
    const at::NoGradGuard no_grad;
    const at::Tensor overflowed = FinishGradients(members);
    for (const auto& member : members) StepUnless(overflowed, member);
    return loss;
  }

  // Every try draws the same random numbers, so that all are of one function.
  Loss StepWithClosure(Members one, LossFunction function) const {
    Optimizer& optimizer = *one.front().optimizer;
    std::vector<std::pair<at::Tensor, at::Tensor>> before;
    for (const auto& [name, value] : optimizer.parameters()) {
      if (value.requires_grad())
        before.emplace_back(value.detach(), value.detach().clone());
    }
    // A run that fails saves its last whole step, and not a point on trial.
    absl::Cleanup undo = [&] {
      for (const auto& [value, former] : before) value.copy_(former);
    };
    const internal::RandomStates random;
    Loss first;
    optimizer.Step(one.front().rates, [&] {
      random.Restore();
      optimizer.ZeroGrad();
      const at::AutoGradMode with_grad(true);
      const Loss loss = Differentiate(one, function);
      if (!first.value.defined()) first = loss;
      const at::NoGradGuard no_grad;
      FinishGradients(one);
      return loss.value;
    });
    TORCH_CHECK(first.value.defined(),
                "the optimizer did not call the closure that it needs");
    std::move(undo).Cancel();
    return first;
  }

  Loss Forward(LossFunction function, const TensorDict& batch) const {
    const internal::TimedSection section("forward");
    const at::ScalarType type =
        internal::ComputeType(learner_.options_.precision);
    std::optional<internal::Autocast> autocast;
    if (at::isReducedFloatingType(type))
      autocast.emplace(learner_.model_->device().type(), type);
    const internal::FastKernels kernels(!learner_.options_.stock_kernels);
    Loss loss = function(batch);
    learner_.loss_->Pass(loss.value);
    TORCH_CHECK(loss.value.defined() && loss.value.numel() == 1,
                "the loss must be one number");
    TORCH_CHECK(loss.value.requires_grad(),
                "the loss depends on no parameter that is being trained");
    return loss;
  }

  void Backward(at::Tensor value) const {
    const internal::TimedSection section("backward");
    if (learner_.scaler_.has_value()) value = learner_.scaler_->Scale(value);
    if (only_.empty() && internal::kernels::TryBackwardAlongChain(value))
      return;
    // A GPU's pass then stays on this thread too, so its hooks can log.
    c10::AutogradState& state = c10::AutogradState::get_tls_state();
    const absl::Cleanup restore = [&state,
                                   was = state.get_multithreading_enabled()] {
      state.set_multithreading_enabled(was);
    };
    state.set_multithreading_enabled(false);
    value.backward(
        {}, /*retain_graph=*/std::nullopt, /*create_graph=*/false,
        only_.empty() ? std::nullopt : std::optional<at::TensorList>(only_));
  }

  Loss Differentiate(Members members, LossFunction function) const {
    return learner_.strategy_->Differentiate(
        {members.front().name, [&] { return ParametersOf(members); }}, batches_,
        {[&](const TensorDict& batch) { return Forward(function, batch); },
         [&](const at::Tensor& value) { Backward(value); }});
  }

  // Unscales, shows and clips. Returns the loss scaler's verdict, if there is
  // one.
  at::Tensor FinishGradients(Members members) const {
    const LearnerOptions& options = learner_.options_;
    const auto gradients = [&] {
      return internal::GradientValues(ParametersOf(members));
    };
    internal::ModelShards* const shards =
        internal::ModelShards::Of(*learner_.model_);
    const auto norms = [&](double p) {
      const TensorDict own = internal::GradientNorms(ParametersOf(members), p);
      return shards != nullptr ? shards->JoinNorms(own, p) : own;
    };
    at::Tensor overflowed;
    if (learner_.scaler_.has_value()) {
      overflowed = learner_.scaler_->Unscale(gradients());
      if (shards != nullptr) shards->JoinFlag(overflowed);
    }
    if (!learner_.backward_->idle())
      PassGradients(*learner_.backward_, ParametersOf(members));
    if (options.track_grad_norm > 0 && Logger::enabled()) {
      internal::LogGradientNorms(norms(options.track_grad_norm),
                                 options.track_grad_norm, log_suffix_);
    }
    const double most = options.gradient_clip_val;
    if (most == 0) return overflowed;
    if (options.gradient_clip_algorithm == TrainerConfig::VALUE) {
      internal::ClipByValue(gradients(), most);
    } else if (shards == nullptr) {
      internal::ClipByNorm(gradients(), most);
    } else if (const TensorDict each = norms(2); !each.empty()) {
      internal::ClipToNorm(gradients(), internal::TotalNorm(each, 2), most);
    }
    return overflowed;
  }

  Learner& learner_;
  std::span<const SizedBatch> batches_;
  // If there are any, no other tensor gets a gradient.
  std::vector<at::Tensor> only_;
  std::string log_suffix_;
};

absl::StatusOr<std::unique_ptr<Learner>> Learner::Create(
    std::shared_ptr<Model> model, const LearnerOptions& options) {
  if (model == nullptr) return absl::InvalidArgumentError("the model is null");
  if (!(options.gradient_clip_val >= 0))
    return absl::InvalidArgumentError("gradient_clip_val must be at least 0");
  ExtraOptimizerConfig main;
  main.set_name(kMainOptimizer);
  *main.mutable_optimizer() = options.optimizer;
  *main.mutable_schedule() = options.schedule;
  internal::OptimizerSet optimizers;
  ABSL_RETURN_IF_ERROR(optimizers.Add(main, options.steps_per_epoch));
  for (const ExtraOptimizerConfig& extra : options.extra_optimizers) {
    ABSL_RETURN_IF_ERROR(optimizers.Add(extra, options.steps_per_epoch));
  }
  ABSL_RETURN_IF_ERROR(
      CheckClosures(optimizers.members(), options,
                    dynamic_cast<CustomStep*>(model.get()) != nullptr));
  if (options.activation_checkpointing) {
    ABSL_RETURN_IF_ERROR(CatchAsStatus([&] {
      const internal::ActivationCheckpointing trial(*model, options.blocks);
    }));
  }
  return absl::WrapUnique(
      new Learner(std::move(model), options, std::move(optimizers)));
}

Learner::Learner(std::shared_ptr<Model> model, LearnerOptions options,
                 internal::OptimizerSet optimizers)
    : model_(std::move(model)),
      custom_step_(dynamic_cast<CustomStep*>(model_.get())),
      options_(std::move(options)),
      optimizers_(std::move(optimizers)),
      monitor_(model_.get()) {
  if (options_.precision == TrainerConfig::FP16_MIXED) scaler_.emplace();
}

Loss Learner::Step(const TensorDict& batch, std::int64_t epoch,
                   std::int64_t global_step) {
  const SizedBatch only = {.tensors = batch};
  return StepOver({&only, 1}, epoch, global_step);
}

Loss Learner::StepOver(std::span<const SizedBatch> batches, std::int64_t epoch,
                       std::int64_t global_step) {
  TORCH_CHECK(!batches.empty(), "a step needs a batch");
  UpdateTree(*model_, epoch, global_step);
  strategy_->FollowParameters(*model_);
  TORCH_CHECK(
      !strategy_->is_sharded() || (backward_->idle() && update_->idle()),
      "under trainer.strategy=fsdp, a tap on trainer/backward or "
      "trainer/update would see only one rank's shards");
  optimizers().Prepare(epoch, global_step);
  Update update(*this, batches);
  const auto usual_loss = [&](const TensorDict& batch) {
    const internal::WithoutLogits unread(*model_, forward_->idle());
    TensorDict outputs = model_->forward(batch);
    forward_->Pass(outputs);
    return model_->ComputeLoss(batch, outputs);
  };
  Loss loss = [&] {
    const internal::FrozenBatchNorms frozen(*model_);
    std::optional<internal::ActivationCheckpointing> checkpointing;
    if (options_.activation_checkpointing)
      checkpointing.emplace(*model_, options_.blocks);
    return custom_step_ != nullptr
               ? internal::Detached(custom_step_->TrainStep(update))
               : update.Run(optimizers_.members(), usual_loss);
  }();
  if (scaler_.has_value()) scaler_->Adjust();
  UpdateTreeEnd(*model_, epoch, global_step);
  strategy_->BroadcastBuffers(*model_);
  return loss;
}

std::vector<double> Learner::LearningRates(std::int64_t global_step) const {
  std::vector<double> rates = optimizers_.main().optimizer->learning_rates();
  for (double& rate : rates)
    rate *= optimizers_.main().schedule.Factor(global_step);
  return rates;
}

internal::OptimizerSet& Learner::optimizers() {
  optimizers_.Follow(*model_);
  return optimizers_;
}

void Learner::DeclareState(const StateRegistry& state) {
  optimizers_.DeclareState(state);
  if (scaler_.has_value()) scaler_->DeclareState(state.Scope("loss_scaler"));
}

}  // namespace sconce
