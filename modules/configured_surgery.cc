#include "sconce/modules/configured_surgery.h"

#include <torch/nn/modules/conv.h>

#include <optional>

#include "absl/strings/str_cat.h"
#include "sconce/config/print.h"
#include "sconce/config/validate.h"
#include "sconce/modules/build.h"
#include "sconce/modules/find.h"
#include "sconce/modules/layer.h"
#include "sconce/modules/layers/transformer_parts.h"
#include "sconce/modules/surgery.h"
#include "sconce/modules/tree/history.pb.h"
#include "sconce/modules/tree/patterns.h"

namespace sconce {
namespace {

absl::Status CheckHasAction(const SurgeryConfig& config) {
  if (config.action_case() != SurgeryConfig::ACTION_NOT_SET) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("needs one of set, freeze and replace");
}

[[maybe_unused]] const bool kChecked = RegisterConfigCheck(CheckHasAction);

template <typename... Convolutions>
std::optional<LayerSizes> ChannelsOf(torch::nn::Module& module) {
  std::optional<LayerSizes> sizes;
  const auto read = [&](const auto* conv) {
    if (conv == nullptr) return;
    sizes = {conv->options.in_channels(), conv->options.out_channels()};
  };
  (read(dynamic_cast<Convolutions*>(&module)), ...);
  return sizes;
}

LayerSizes SizesOf(torch::nn::Module& module) {
  namespace nn = torch::nn;
  if (const auto sizes =
          ChannelsOf<nn::Conv1dImpl, nn::Conv2dImpl, nn::Conv3dImpl,
                     nn::ConvTranspose1dImpl, nn::ConvTranspose2dImpl,
                     nn::ConvTranspose3dImpl>(module)) {
    return *sizes;
  }
  // A linear layer has a weight of [outputs, inputs]; GPT-2's are transposed.
  const auto parameters = module.named_parameters(/*recurse=*/false);
  const at::Tensor* const weight = parameters.find("weight");
  if (weight == nullptr || weight->dim() < 2) return {};
  const auto* const projection =
      dynamic_cast<internal::transformer::Projection*>(&module);
  if (projection != nullptr && !projection->parts().outputs_first) {
    return {weight->size(0), weight->size(1)};
  }
  return {weight->size(1), weight->size(0)};
}

absl::Status ReplaceOne(Module& root, const std::string& path,
                        ModuleConfig config) {
  ABSL_ASSIGN_OR_RETURN(torch::nn::Module* const old, FindModule(root, path));
  const LayerSizes sizes = SizesOf(*old);
  const auto built = BuildModule<Layer>(config, sizes);
  if (!built.ok()) return WithContext(built.status(), path);
  const std::shared_ptr<Layer>& layer = *built;
  config.clear_weights();
  FillDefaults(&config);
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
