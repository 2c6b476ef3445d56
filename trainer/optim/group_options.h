#ifndef SCONCE_TRAINER_OPTIM_GROUP_OPTIONS_H_
#define SCONCE_TRAINER_OPTIM_GROUP_OPTIONS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/optim/optimizer.pb.h"

namespace sconce::internal {

// Returns what `group` sets beside its learning rate, each as "field=value".
std::vector<std::string> OverridesOf(const ParameterGroupConfig& group,
                                     bool with_weight_decay);

// Returns `config` with those changes to its component, which it validates.
absl::StatusOr<OptimizerConfig> WithOverrides(
    OptimizerConfig config, const std::vector<std::string>& overrides);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIM_GROUP_OPTIONS_H_
