#ifndef SCONCE_MODULES_CONFIGURED_SURGERY_H_
#define SCONCE_MODULES_CONFIGURED_SURGERY_H_

#include "absl/status/status.h"
#include "sconce/modules/module.h"
#include "sconce/modules/surgery.pb.h"  // IWYU pragma: export

namespace sconce {

// Makes the change that `config` describes, now; its `step` is for the caller.
// A replacement for a linear layer or a convolution is asked for the same
// widths.
absl::Status ApplySurgery(Module& root, const SurgeryConfig& config);

}  // namespace sconce

#endif  // SCONCE_MODULES_CONFIGURED_SURGERY_H_
