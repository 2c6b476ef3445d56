#include "sconce/modules/exported/sample_entry.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/mse_loss.h>

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sconce/modules/exported/analyze.h"
#include "sconce/modules/exported/network.h"

namespace sconce::internal::exported {
namespace {

class SampleModel : public Network {
 public:
  using Network::Network;

  TensorDict forward(const TensorDict& batch) override { return Run(batch); }

  // Without a loss of its own, each floating output is drawn towards a wave.
  Loss ComputeLoss(const TensorDict& /*batch*/,
                   const TensorDict& outputs) override {
    if (const std::string own =
            ChooseOutput(program(), "loss", /*scalar=*/true);
        !own.empty())
      return {.value = outputs.at(own)};
    at::Tensor sum;
    for (const auto& [name, output] : outputs) {
      if (!output.is_floating_point() || output.numel() == 0) continue;
      const at::Tensor values = output.flatten().to(
          at::promote_types(output.scalar_type(), at::kFloat));
      const at::Tensor distance = at::mse_loss(
          values, at::arange(values.numel(), values.options()).cos());
      sum = sum.defined() ? sum + distance : distance;
    }
    TORCH_CHECK(sum.defined(), "no output is floating");
    return {.value = sum};
  }

  void FreezeUnreached() const {
    const std::string own = ChooseOutput(program(), "loss", /*scalar=*/true);
    std::vector<Argument> scored;
    for (const Port& port : program().outputs) {
      if (own.empty() ? at::isFloatingType(port.dtype) : port.name == own)
        scored.push_back(program().graph.outputs[port.position]);
    }
    const std::vector<bool> behind =
        InputsBehind(program().graph, scored, Flow::kGradients);
    std::set<const void*> reached;
    for (const State& state : program().state) {
      if (behind[state.position])
        reached.insert(state.tensor.unsafeGetTensorImpl());
    }
    for (const at::Tensor& parameter : parameters()) {
      if (!reached.contains(parameter.unsafeGetTensorImpl()))
        parameter.set_requires_grad(false);
    }
  }
};

}  // namespace

ZooEntry SampleEntry(const std::filesystem::path& path, bool freeze_unreached) {
  const auto build = [=] {
    const auto eval_path =
        std::filesystem::path(path).replace_extension(kEvalExtension);
    const auto model = std::make_shared<SampleModel>(
        ReadProgram(path), std::filesystem::exists(eval_path)
                               ? std::optional(ReadProgram(eval_path))
                               : std::nullopt);
    for (const Port& port : model->program().inputs) CheckBatchIsDynamic(port);
    if (freeze_unreached) model->FreezeUnreached();
    return model;
  };
  ZooEntry entry = MakeZooEntry(
      path.stem(), build,
      [path] { return ReadProgram(path, /*with_sample=*/true).sample; },
      [](Model& model, const TensorDict& batch) {
        return model.forward(batch);
      },
      std::identity());
  entry.loss = [](torch::nn::Module& model, const TensorDict& batch,
                  const TensorDict& outputs) {
    return dynamic_cast<Model&>(model).ComputeLoss(batch, outputs).value;
  };
  return entry;
}

}  // namespace sconce::internal::exported
