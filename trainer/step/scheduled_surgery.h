#ifndef SCONCE_TRAINER_STEP_SCHEDULED_SURGERY_H_
#define SCONCE_TRAINER_STEP_SCHEDULED_SURGERY_H_

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/modules/configured_surgery.h"

namespace sconce::internal {

using SurgeryList = google::protobuf::RepeatedPtrField<SurgeryConfig>;

// Makes the changes that are due once `step` steps are done. Throws
// StatusError.
inline void ApplySurgeryDueAt(std::int64_t step, const SurgeryList& list,
                              Module& model) {
  for (int i = 0; i < list.size(); ++i) {
    if (list[i].step() != step) continue;
    OrThrow(WithContext(ApplySurgery(model, list[i]),
                        absl::StrCat("surgery[", i, "]")));
  }
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STEP_SCHEDULED_SURGERY_H_
