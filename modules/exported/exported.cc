#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "sconce/base/context.h"
#include "sconce/base/logging.h"
#include "sconce/modules/custom_prediction.h"
#include "sconce/modules/exported/binding.h"
#include "sconce/modules/exported/exported.pb.h"
#include "sconce/modules/exported/network.h"
#include "sconce/modules/loss/criterion.h"
#include "sconce/modules/published_weights.h"
#include "sconce/registry/registry.h"

namespace sconce::internal::exported {
namespace {

Program Read(const char* field, const std::string& path) {
  Program program;
  InContext(field, [&] { program = ReadProgram(path); });
  return program;
}

void CheckNames(const char* field, const std::string& name,
                const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  TORCH_CHECK(std::ranges::count(names, name) > 0, field,
              ": the model has no \"", name, "\", only ",
              absl::StrJoin(names, ", "));
}

class Exported : public Network,
                 public WithCriterion,
                 public CustomPrediction,
                 public PublishedWeights {
 public:
  using Config = ExportedConfig;

  Exported(const Config& config, const DataSpec& data)
      : Network(Read("path", config.path()),
                config.has_eval_path()
                    ? std::optional(Read("eval_path", config.eval_path()))
                    : std::nullopt),
        has_tokens_(data.vocabulary_size > 0),
        has_classes_(data.num_classes > 0),
        head_name_(data.target_names.empty() ? "logits" : "prediction") {
    const Program& training = program(/*training=*/true);
    for (const auto& [name, entry] : config.inputs())
      CheckNames("inputs", name, training.inputs);
    if (config.has_output())
      CheckNames("output", config.output(), training.outputs);
    TORCH_CHECK(
        training.graph.custom_function.empty() ||
            config.ignore_custom_backward(),
        "path: an export loses the backward of an autograd.Function, as in `",
        training.graph.custom_function,
        "`; write its gradient with detach(), or set ignore_custom_backward if "
        "that of its forward is right");
    if (!config.loss_output().empty())
      CheckNames("loss_output", config.loss_output(), training.outputs);
    training_ = Binding::Of(training, config, data);
    evaluation_ = Binding::Of(program(/*training=*/false), config, data);
    TORCH_CHECK(
        !config.has_output() || training_.head == config.output(),
        "output: must name a floating result with a row for each sample");
    TORCH_CHECK(
        !config.has_loss_output() || training_.loss == config.loss_output(),
        "loss_output: must name a floating scalar");
    TORCH_CHECK(training_.loss.empty() == evaluation_.loss.empty(),
                "only one of path and eval_path gives a loss");
    if (training_.loss.empty() && !data.target_names.empty())
      criterion().ScaleTargets(*this, data);
    for (const std::string& extra : data.extra_inputs) {
      if (std::ranges::count(training_.entries, extra) == 0)
        LOG(WARNING) << "The exported model does not take the data's \""
                     << extra << "\"";
    }
  }

  TensorDict forward(const TensorDict& batch) override {
    const TensorDict results = Run(binding().Inputs(program(), batch));
    TensorDict outputs = Head(results);
    for (const auto& [name, result] : results) {
      if (name != binding().head && !outputs.contains(name))
        outputs.Set(name, result);
    }
    return outputs;
  }

  TensorDict Predict(const TensorDict& batch) override {
    const TensorDict outputs = forward(batch);
    TensorDict predictions;
    for (const std::string& name : binding().predictions) {
      const std::string& given = name == binding().head ? head_name_ : name;
      predictions.Set(given, outputs.at(given));
    }
    TORCH_CHECK(!predictions.empty(),
                "the exported model has no result for each sample that does "
                "not depend on the targets");
    return predictions;
  }

  Loss ComputeLoss(const TensorDict& batch,
                   const TensorDict& outputs) override {
    TORCH_CHECK(batch.contains("target") ||
                    std::ranges::count(binding().entries, "target") == 0,
                "the model takes targets, but the batch has none");
    if (!binding().loss.empty()) return {.value = outputs.at(binding().loss)};
    if (criterion().regresses())
      return criterion().RegressionLoss(batch, outputs);
    const auto [logits, target] = ClassesSecond(batch, outputs);
    return criterion().ClassLoss(logits, target);
  }

  TensorDict ComputeMetrics(const TensorDict& batch,
                            const TensorDict& outputs) override {
    if (!has_classes_ || binding().head.empty()) return {};
    const auto [logits, target] = ClassesSecond(batch, outputs);
    // With a loss of the model's own, its result need not be a score for each
    // class.
    if (logits.dim() != target.dim() + (criterion().is_multi_label() ? 0 : 1) ||
        (logits.size(1) < 2 && !criterion().is_multi_label()))
      return {};
    return {{"accuracy", criterion().Accuracy(logits, target)}};
  }

  // This lets weights from Python lack the scaling of the targets.
  PublishedLayout published_layout() const override { return {}; }

 private:
  const Binding& binding() const {
    return is_training() ? training_ : evaluation_;
  }

  TensorDict Head(const TensorDict& results) {
    if (binding().head.empty()) return {};
    const at::Tensor& head = results.at(binding().head);
    if (head_name_ == "logits") return {{head_name_, head}};
    const at::Tensor columns = head.dim() == 1 ? head.unsqueeze(1) : head;
    return criterion().regresses() ? criterion().Outputs(columns)
                                   : TensorDict{{head_name_, columns}};
  }

  // A model of tokens has its classes last.
  std::pair<at::Tensor, at::Tensor> ClassesSecond(
      const TensorDict& batch, const TensorDict& outputs) const {
    const at::Tensor& logits = outputs.at("logits");
    const at::Tensor& target = batch.at("target");
    if (has_tokens_ && logits.dim() == 3)
      return {logits.flatten(0, 1), target.flatten()};
    return {logits, target};
  }

  bool has_tokens_;
  bool has_classes_;
  std::string head_name_;
  Binding training_;
  Binding evaluation_;
};
SCONCE_REGISTER(Model, Exported);

}  // namespace
}  // namespace sconce::internal::exported
