#include "sconce/modules/layers/fusion_guard.h"

#include <algorithm>

#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/tree/module_records.h"

namespace sconce::internal {

void FusionGuard::Remember(torch::nn::Module& module) {
  if (const ModuleRecords* const records = RecordsOf(&module)) {
    for (const auto& [name, slot] : records->slots)
      parts_.push_back({slot, slot->module});
  }
  for (const auto& child : module.children()) Remember(*child);
}

bool FusionGuard::can_fuse() const {
  return is_untouched() && std::ranges::none_of(parts_, [](const Part& part) {
           return part.slot->adapter || part.slot->around_call;
         });
}

bool FusionGuard::is_untouched() const {
  return std::ranges::all_of(parts_, [](const Part& part) {
    return part.slot->tap_point->idle() &&
           part.slot->module == part.original.lock();
  });
}

at::Tensor FusionGuard::Linear(const Child<torch::nn::LinearImpl>& layer,
                               const at::Tensor& x) const {
  return FastKernels::enabled() && can_fuse()
             ? at::linear(x, layer->weight, layer->bias)
             : layer(x);
}

}  // namespace sconce::internal
