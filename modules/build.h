#ifndef SCONCE_MODULES_BUILD_H_
#define SCONCE_MODULES_BUILD_H_

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <type_traits>

#include "sconce/base/status.h"
#include "sconce/modules/data_spec.h"
#include "sconce/modules/module.pb.h"  // IWYU pragma: export
#include "sconce/registry/registry.h"  // IWYU pragma: export

namespace sconce {
namespace internal {

absl::Status ApplyConfiguredWeights(torch::nn::Module& module,
                                    const std::string& weights);
absl::Status ApplyConfiguredLoss(torch::nn::Module& model,
                                 const ModelConfig& slot, const DataSpec& data);

}  // namespace internal

// Builds the registered `Base` that `slot` holds, passing it `context`, and
// then loads the slot's `weights` as LoadWeights does. `slot` is a ModelConfig,
// whose `loss` is applied too, a ModuleConfig, or a slot of your own with a
// `weights` field. In a constructor:
//
//   auto encoder = OrThrow(BuildModule<Layer>(config.encoder()));
//   encoder_ = AddChild("encoder", encoder);
template <typename Base, typename Slot>
absl::StatusOr<std::shared_ptr<Base>> BuildModule(
    const Slot& slot, const typename Registry<Base>::Context& context = {}) {
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<Base> module, CatchAsStatus([&] {
                          return Registry<Base>::Global().Create(slot, context);
                        }));
  if constexpr (std::is_same_v<Slot, ModelConfig> &&
                std::is_same_v<typename Registry<Base>::Context, DataSpec>) {
    ABSL_RETURN_IF_ERROR(internal::ApplyConfiguredLoss(*module, slot, context));
  }
  ABSL_RETURN_IF_ERROR(
      internal::ApplyConfiguredWeights(*module, slot.weights()));
  return module;
}

}  // namespace sconce

#endif  // SCONCE_MODULES_BUILD_H_
