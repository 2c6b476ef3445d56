#ifndef SCONCE_MODULES_LAYERS_FUSING_H_
#define SCONCE_MODULES_LAYERS_FUSING_H_

#include <torch/nn/module.h>

#include <algorithm>

#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/module_records.h"

namespace sconce::internal {

// Whether a fused kernel may stand in for calls of the children of a Module:
// the kernels are on, and no child is tapped or replaced by another type.
inline bool CanFuseChildren(torch::nn::Module& parent) {
  return FastKernels::enabled() &&
         std::ranges::all_of(RecordsOf(&parent)->slots, [](const auto& named) {
           const ChildSlot& slot = *named.second;
           return slot.typed != nullptr && slot.tap_point->idle();
         });
}

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_LAYERS_FUSING_H_
