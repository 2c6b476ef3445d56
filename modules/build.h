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

// Loads the slot's `weights`, and adds its `lora`.
absl::Status ApplyWeightsAndLora(torch::nn::Module& model,
                                 const ModelConfig& slot);

// Returns the error of building `slot`. If that came from a slot inside it, the
// message now starts with that slot's field.
absl::Status WithPathOfSlot(absl::Status error,
                            const google::protobuf::Message& slot);

}  // namespace internal

// Builds the registered `Base` that `slot` holds, passing it `context`, and
// then loads the slot's `weights` as LoadWeights does. `slot` is a ModelConfig,
// whose `loss` and `lora` are applied too, a ModuleConfig, or a slot of your
// own with a `weights` field. In a constructor:
//
//   auto encoder = OrThrow(BuildModule<Layer>(config.encoder()));
//   encoder_ = AddChild("encoder", encoder);
template <typename Base, typename Slot>
absl::StatusOr<std::shared_ptr<Base>> BuildModule(
    const Slot& slot, const typename Registry<Base>::Context& context = {}) {
  auto built = CatchAsStatus([&]() -> absl::StatusOr<std::shared_ptr<Base>> {
    std::shared_ptr<Base> module =
        OrThrow(Registry<Base>::Global().Create(slot, context));
    if constexpr (std::is_same_v<Slot, ModelConfig> &&
                  std::is_same_v<typename Registry<Base>::Context, DataSpec>) {
      OrThrow(internal::ApplyConfiguredLoss(*module, slot, context));
    }
    if constexpr (std::is_same_v<Slot, ModelConfig>) {
      OrThrow(internal::ApplyWeightsAndLora(*module, slot));
    } else {
      OrThrow(internal::ApplyConfiguredWeights(*module, slot.weights()));
    }
    return module;
  });
  if (built.ok()) return built;
  return internal::WithPathOfSlot(built.status(), slot);
}

}  // namespace sconce

#endif  // SCONCE_MODULES_BUILD_H_
