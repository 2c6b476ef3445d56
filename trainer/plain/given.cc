#include "sconce/trainer/plain/given.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "sconce/base/context.h"
#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/config/print.h"
#include "sconce/config/validate.h"
#include "sconce/modules/find.h"
#include "sconce/modules/tree/modes.h"
#include "sconce/modules/tree/skip_weights.h"
#include "sconce/modules/weights.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/dataset.h"
#include "sconce/trainer/data/drawn_splits.h"
#include "sconce/trainer/data/sample_identities.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/optim/adam.pb.h"
#include "sconce/trainer/plain/given.pb.h"
#include "sconce/trainer/plain/samples.h"

namespace sconce::internal {
namespace {

// A registry's factory gets nothing but its config.
std::atomic<const GivenExperiment*> current = nullptr;

const GivenExperiment& Current() {
  const GivenExperiment* const given = current;
  TORCH_CHECK(given != nullptr,
              "this run's model and data are given by a program, through Fit "
              "or FitMain");
  return *given;
}

[[maybe_unused]] const bool kRegistered =
    Registry<Model>::Global()
        .AddFactory<GivenModelConfig>(
            [](const GivenModelConfig& /*config*/, const DataSpec& /*data*/) {
              return Current().NewModel();
            })
        .ok() &&
    Registry<DataModule>::Global()
        .AddFactory<GivenDataConfig>(
            [](const GivenDataConfig& /*config*/, const SplitPlan& plan) {
              return Current().NewData(plan);
            })
        .ok();

absl::Status CheckHasNoSurgery(const ExperimentConfig& config) {
  if (config.surgery().empty() || !config.model().HasExtension(given_model))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      "surgery: needs a registered model, which can be built twice; to freeze "
      "parts of a plain "
      "module, use the freeze callback");
}

[[maybe_unused]] const bool kChecked = RegisterConfigCheck(CheckHasNoSurgery);

// It shares the module's members, so that the weights keep their names.
class GivenModel : public Model {
 public:
  GivenModel(const Experiment& experiment, bool classifies)
      : experiment_(experiment), classifies_(classifies) {
    const torch::nn::Module& module = *experiment.model.module;
    for (const auto& own : module.named_parameters(/*recurse=*/false))
      register_parameter(own.key(), *own, own->requires_grad());
    for (const auto& own : module.named_buffers(/*recurse=*/false))
      register_buffer(own.key(), *own);
    for (const auto& child : module.named_children())
      register_module(child.key(), *child);
  }

  void train(bool on) override {
    Model::train(on);
    experiment_.model.module->train(on);
  }

  TensorDict forward(const TensorDict& batch) override {
    return {{classifies_ ? "logits" : "prediction",
             experiment_.model.forward(batch.at("input"))}};
  }

  Loss ComputeLoss(const TensorDict& batch,
                   const TensorDict& outputs) override {
    return {.value = experiment_.loss.compute(outputs.begin()->second,
                                              batch.at("target"))};
  }

  TensorDict ComputeMetrics(const TensorDict& batch,
                            const TensorDict& outputs) override {
    const at::Tensor& output = outputs.begin()->second;
    const at::Tensor& target = batch.at("target");
    TensorDict values;
    if (classifies_)
      values.Set("accuracy", output.argmax(1).eq(target).mean(at::kDouble));
    for (const auto& [name, metric] : experiment_.metrics)
      values.Set(name, metric.compute(output, target));
    return values;
  }

 private:
  // A loss may hold weights for its classes.
  void OnInit() override {
    if (experiment_.loss.module == nullptr) return;
    for (const at::Tensor& buffer : experiment_.loss.module->buffers())
      buffer.set_data(TensorTo(buffer));
  }

  Experiment experiment_;
  bool classifies_;
};

// The targets are classes if they are integers, and the module gives each
// sample a row of several scores.
DataSpec SpecOf(const PlainModule& model, Dataset& samples) {
  const KeepRandomState keep_random_state;
  const at::NoGradGuard no_grad;
  const TensorDict batch = samples.Gather(
      {.indices = at::arange(std::min<std::int64_t>(samples.size(), 2))});
  at::Tensor input = batch.at("input");
  if (const std::vector<at::Tensor> all = model.module->parameters();
      !all.empty()) {
    input =
        input.to(all.front().device(),
                 input.is_floating_point() && all.front().is_floating_point()
                     ? all.front().scalar_type()
                     : input.scalar_type());
  }
  const absl::Cleanup restore = [&, modes = PathsInEvalMode(*model.module)] {
    SetModes(*model.module, modes);
  };
  model.module->eval();
  at::Tensor output;
  InContext("model: does not fit the data",
            [&] { output = model.forward(input); });
  const at::Tensor& target = batch.at("target");
  const bool classifies = target.scalar_type() == at::kLong &&
                          target.dim() == 1 && output.dim() == 2 &&
                          output.size(1) > 1;
  return {.input_shape = input.sizes().slice(1).vec(),
          .num_classes = classifies ? output.size(1) : 0};
}

}  // namespace

GivenExperiment::GivenExperiment(const Experiment& experiment)
    : experiment_(experiment) {
  TORCH_CHECK(experiment.model.module != nullptr,
              "the experiment has no model");
  TORCH_CHECK(experiment.loss.compute != nullptr, "the experiment has no loss");
  TORCH_CHECK(!experiment.data.empty(), "the experiment has no data");
  TORCH_CHECK(experiment.loss.module == nullptr ||
                  experiment.loss.module->parameters().empty(),
              "loss: has parameters, which would not be trained; make them the "
              "model's");
  InContext("data", [&] { samples_.train = DatasetOf(experiment.data); });
  InContext("val", [&] { samples_.val = DatasetOf(experiment.val); });
  InContext("test", [&] { samples_.test = DatasetOf(experiment.test); });
  spec_ = SpecOf(experiment.model, *samples_.train);
  first_weights_ = StateDict(*experiment.model.module);
  first_weights_.Transform(
      [](const std::string& /*name*/, const at::Tensor& tensor) {
        return tensor.detach()
            .to(at::kCPU, tensor.scalar_type(), /*non_blocking=*/false,
                /*copy=*/true)
            .set_requires_grad(tensor.requires_grad());
      });
  const GivenExperiment* none = nullptr;
  TORCH_CHECK(current.compare_exchange_strong(none, this),
              "this process is already training an experiment");
}

GivenExperiment::~GivenExperiment() { current = nullptr; }

ExperimentConfig GivenExperiment::Config(const std::string& name) const {
  ExperimentConfig config;
  config.set_name(name);
  config.mutable_model()->MutableExtension(given_model);
  config.mutable_data()->MutableExtension(given_data);
  config.mutable_optimizer()->MutableExtension(adamw);
  OrThrow(LoadConfig({.texts = {{"experiment", PrintConfig(config)}},
                      .overrides = experiment_.options},
                     &config));
  return config;
}

void GivenExperiment::LoadResultOf(const std::filesystem::path& run_dir) const {
  OrThrow(LoadWeights(*experiment_.model.module, run_dir.string()));
}

std::shared_ptr<Model> GivenExperiment::NewModel() const {
  // Saved weights are about to follow, and may be the module's present ones.
  if (!SkipWeights::active()) {
    const at::NoGradGuard no_grad;
    for (const auto& [name, tensor] : StateDict(*experiment_.model.module)) {
      tensor.copy_(first_weights_.at(name));
      tensor.set_requires_grad(first_weights_.at(name).requires_grad());
    }
    experiment_.model.module->train();
  }
  return std::make_shared<GivenModel>(experiment_, spec_.num_classes > 0);
}

std::shared_ptr<DataModule> GivenExperiment::NewData(
    const SplitPlan& plan) const {
  SampleIdentities identities = IdentifySamples(*samples_.train, plan.by);
  const DataContent content = identities.content;
  const DrawnSplits drawn = OrThrow(DrawSplits(
      plan, samples_.train->size(), std::move(identities),
      {.val = samples_.val != nullptr, .test = samples_.test != nullptr}));
  return std::make_shared<DataModule>(spec_,
                                      TakeSplits(drawn, samples_, content));
}

}  // namespace sconce::internal
