#ifndef SCONCE_CHECKPOINT_FORMATS_ASSIGN_H_
#define SCONCE_CHECKPOINT_FORMATS_ASSIGN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/base/tensor_dict.h"

namespace sconce {

struct LoadReport {
  // These targets now hold the source's values.
  std::vector<std::string> loaded;
  // These entries of the source were not used.
  std::vector<std::string> skipped;
  // These targets were left as they were.
  std::vector<std::string> missed;
};

enum class Strictness : std::uint8_t {
  // Every entry needs a target, and every target an entry.
  kStrict,
  // Unknown and empty entries are skipped, and targets may be missed.
  kLenient,
};

// Copies the tensors of `from` into those of the same names in `to`, in place
// and unseen by autograd. Each target keeps its device, type and strides.
//
// Everything is checked before anything changes. At any strictness it refuses a
// wrong shape, and a conversion that would drop fractions or imaginary parts.
// Targets that are one tensor load under any of their names, and the source's
// values for them must agree.
//
// If all targets lie under a child named "module", the source may lack that
// prefix, since ReadWeights cannot tell it from DistributedDataParallel's.
absl::StatusOr<LoadReport> AssignTensors(
    const TensorDict& from, const TensorDict& to,
    Strictness strictness = Strictness::kStrict);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_ASSIGN_H_
