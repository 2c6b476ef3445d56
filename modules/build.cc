#include "sconce/modules/build.h"

#include "sconce/modules/module_records.h"
#include "sconce/modules/skip_weights.h"
#include "sconce/modules/weights.h"

namespace sconce::internal {

absl::Status ApplyConfiguredWeights(torch::nn::Module& module,
                                    const std::string& weights) {
  if (weights.empty()) return absl::OkStatus();
  if (ModuleRecords* const records = RecordsOf(&module)) {
    records->weights = weights;
    if (SkipWeights::active()) return absl::OkStatus();
  }
  return WithContext(LoadWeights(module, weights).status(), "weights");
}

}  // namespace sconce::internal
