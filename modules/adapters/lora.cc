#include "sconce/modules/adapters/lora.h"

#include <torch/nn/modules/linear.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/match.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/modules/adapters/frozen_base.h"
#include "sconce/modules/adapters/graph_linear.h"
#include "sconce/modules/find.h"
#include "sconce/modules/layers/transformer_parts.h"
#include "sconce/modules/published_weights.h"
#include "sconce/modules/surgery.h"
#include "sconce/modules/tree/patterns.h"

namespace sconce::internal {
namespace {

constexpr std::string_view kChildName = "lora";

struct LinearLayer {
  NamedModule named;
  at::Tensor weight;
  bool inputs_first = false;
  // It is null for a layer that is called without a Child.
  TensorFunction* adapter = nullptr;
};

std::vector<LinearLayer> LinearLayersOf(torch::nn::Module& model) {
  std::map<const torch::nn::Module*, TensorFunction*> hooks;
  std::vector<LinearLayer> layers;
  std::set<const torch::nn::Module*> seen;
  for (const NamedModule& named : FindModules(model, "*")) {
    if (const ModuleRecords* const records = RecordsOf(named.module)) {
      for (const auto& [name, slot] : records->slots)
        hooks[slot->module.get()] = &slot->adapter;
    }
    LinearLayer layer = {.named = named, .adapter = hooks[named.module]};
    if (const auto* const projection =
            named.module->as<transformer::Projection>()) {
      layer.inputs_first = !projection->parts().outputs_first;
    } else if (auto* const in_graph = named.module->as<GraphLinear>()) {
      layer.inputs_first = in_graph->inputs_first;
      layer.adapter = &in_graph->adapter;
    } else if (named.module->as<torch::nn::LinearImpl>() == nullptr) {
      continue;
    }
    layer.weight = named.module->named_parameters(/*recurse=*/false)["weight"];
    if (seen.insert(named.module).second) layers.push_back(std::move(layer));
  }
  return layers;
}

std::vector<std::string> HeadsOf(torch::nn::Module& model) {
  const auto* const published = dynamic_cast<const PublishedWeights*>(&model);
  std::vector<std::string> heads;
  if (published != nullptr)
    heads = published->published_layout().replaceable_heads;
  std::erase_if(heads, [&](const std::string& head) {
    return FindParameters(model, head).empty();
  });
  return heads;
}

bool MatchesAny(const std::vector<std::string>& patterns,
                const std::string& path) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return MatchesPathOrParent(pattern, path);
  });
}

// A pattern may also be the end of a path, as in PEFT.
std::vector<LinearLayer> Chosen(std::vector<LinearLayer> layers,
                                const LoraConfig& config,
                                std::vector<std::string> whole) {
  std::vector<std::string> paths;
  paths.reserve(layers.size());
  for (const LinearLayer& layer : layers) paths.push_back(layer.named.path);
  std::vector<std::string> patterns;
  for (const std::string& target : config.targets()) {
    const std::vector<std::string> forms = {target, "*." + target};
    if (std::ranges::none_of(paths, [&](const std::string& path) {
          return MatchesAny(forms, path);
        }))
      OrThrow(
          WithContext(NoMatchError("linear layer", target, paths), "targets"));
    patterns.insert(patterns.end(), forms.begin(), forms.end());
  }
  if (patterns.empty()) {
    patterns = {"*"};
    whole.insert(whole.end(),
                 {"lm_head", "*.lm_head", "cls", "vocab_projector"});
  }
  std::erase_if(layers, [&](const LinearLayer& layer) {
    return !MatchesAny(patterns, layer.named.path) ||
           MatchesAny(whole, layer.named.path);
  });
  TORCH_CHECK(
      !layers.empty(),
      "there is no linear layer to adapt, apart from those that train whole");
  return layers;
}

}  // namespace

Lora::Lora(const LoraConfig& config, const at::Tensor& weight,
           bool inputs_first)
    : scale_(config.has_alpha() ? config.alpha() / config.rank() : 2),
      dropout_(config.dropout()),
      inputs_first_(inputs_first) {
  const std::int64_t inputs = weight.size(inputs_first ? 0 : 1);
  const double bound = 1 / std::sqrt(inputs);
  a_ = register_parameter("A",
                          at::empty({config.rank(), inputs}, weight.options())
                              .uniform_(-bound, bound));
  b_ = register_parameter(
      "B", at::zeros({weight.size(inputs_first ? 1 : 0), config.rank()},
                     weight.options()));
}

at::Tensor Lora::forward(const at::Tensor& x) {
  has_run_ = true;
  // The scale goes on the narrowest tensor.
  return at::linear(
      at::linear(at::dropout(x, dropout_, is_training()), a_) * scale_, b_);
}

at::Tensor Lora::Delta() const {
  const at::Tensor delta = b_.detach().mm(a_.detach()) * scale_;
  return inputs_first_ ? delta.t() : delta;
}

void AddLora(torch::nn::Module& model, const LoraConfig& config,
             const std::string& source) {
  TORCH_CHECK(RecordsOf(&model) != nullptr, "needs a sconce::Module");
  std::vector<std::string> whole = HeadsOf(model);
  whole.insert(whole.end(), config.also_train().begin(),
               config.also_train().end());
  const std::vector<LinearLayer> layers =
      Chosen(LinearLayersOf(model), config, whole);
  OrThrow(Freeze(model));
  for (const std::string& pattern : whole)
    OrThrow(WithContext(Unfreeze(model, pattern), "also_train"));
  SetFrozenBase(model, source);
  for (const LinearLayer& layer : layers) {
    TORCH_CHECK(layer.adapter != nullptr, layer.named.path,
                " cannot be adapted unless its parent adds it with AddChild; "
                "do that, or leave it out of targets");
    const auto lora = layer.named.module->register_module(
        std::string(kChildName),
        std::make_shared<Lora>(config, layer.weight, layer.inputs_first));
    *layer.adapter = [lora](const at::Tensor& x) { return lora->forward(x); };
  }
}

std::vector<std::pair<std::string, const Lora*>> LorasOf(
    torch::nn::Module& model) {
  std::vector<std::pair<std::string, const Lora*>> loras;
  for (const auto& [path, module] : FindModules(model, "*")) {
    if (const Lora* const lora = module->as<Lora>())
      loras.emplace_back(path.substr(0, path.size() - kChildName.size() - 1),
                         lora);
  }
  return loras;
}

void CheckLorasHaveRun(torch::nn::Module& model) {
  const auto loras = LorasOf(model);
  TORCH_CHECK(
      loras.empty() ||
          std::ranges::any_of(
              loras, [](const auto& named) { return named.second->has_run(); }),
      "model.lora: the model calls no adapted layer through its Child, so "
      "nothing would be learnt");
  for (const auto& [path, lora] : loras) {
    LOG_IF(WARNING, !lora->has_run())
        << "model.lora: a trial batch did not call " << path
        << " through its Child, so its adapter may never train";
  }
}

}  // namespace sconce::internal
