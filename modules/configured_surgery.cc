#include "sconce/modules/configured_surgery.h"

#include <torch/nn/modules/conv.h>

#include "absl/strings/str_cat.h"
#include "sconce/config/print.h"
#include "sconce/config/validate.h"
#include "sconce/modules/build.h"
#include "sconce/modules/find.h"
#include "sconce/modules/history.pb.h"
#include "sconce/modules/layer.h"
#include "sconce/modules/patterns.h"
#include "sconce/modules/surgery.h"

namespace sconce {
namespace {

absl::Status CheckHasAction(const SurgeryConfig& config) {
  if (config.action_case() != SurgeryConfig::ACTION_NOT_SET) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("needs one of set, freeze and replace");
}

[[maybe_unused]] const bool kChecked = RegisterConfigCheck(CheckHasAction);

// Linear layers and convolutions have a weight of [outputs, inputs, ...].
LayerSizes SizesOf(torch::nn::Module& module) {
  if (const auto* conv = module.as<torch::nn::Conv2d>()) {
    return {conv->options.in_channels(), conv->options.out_channels()};
  }
  if (const auto* conv = module.as<torch::nn::ConvTranspose2d>()) {
    return {conv->options.in_channels(), conv->options.out_channels()};
  }
  const auto parameters = module.named_parameters(/*recurse=*/false);
  const at::Tensor* const weight = parameters.find("weight");
  if (weight == nullptr || weight->dim() < 2) return {};
  return {weight->size(1), weight->size(0)};
}

absl::Status ReplaceOne(Module& root, const std::string& path,
                        ModuleConfig config) {
  ABSL_ASSIGN_OR_RETURN(torch::nn::Module* const old, FindModule(root, path));
  const LayerSizes sizes = SizesOf(*old);
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Layer> layer,
                        BuildModule<Layer>(config, sizes));
  config.clear_weights();
  internal::AlterationRecord record;
  record.set_layer(PrintConfig(config));
  record.set_inputs(sizes.inputs);
  record.set_outputs(sizes.outputs);
  return internal::Replace(
      root, path, layer,
      [layer](const at::Tensor& x) { return layer->forward(x); }, &record);
}

absl::Status ReplaceAll(Module& root, const SurgeryConfig& config) {
  const std::vector<NamedModule> modules = FindModules(root, config.path());
  if (modules.empty()) return FindModule(root, config.path()).status();
  std::string replaced_prefix;
  for (const NamedModule& match : modules) {
    // What lay inside a replaced module has gone with it.
    if (!replaced_prefix.empty() && match.path.starts_with(replaced_prefix)) {
      continue;
    }
    ABSL_RETURN_IF_ERROR(ReplaceOne(root, match.path, config.replace()));
    replaced_prefix = match.path + ".";
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ApplySurgery(Module& root, const SurgeryConfig& config) {
  ABSL_RETURN_IF_ERROR(ValidateConfig(config));
  if (config.has_set()) {
    const auto& values = config.set().value();
    return SetOption(root, config.path(), config.set().option(),
                     {values.begin(), values.end()});
  }
  if (config.has_replace()) return ReplaceAll(root, config);
  return config.freeze() ? Freeze(root, config.path())
                         : Unfreeze(root, config.path());
}

}  // namespace sconce
