#ifndef SCONCE_TRAINER_DATA_ARRAYS_TASK_H_
#define SCONCE_TRAINER_DATA_ARRAYS_TASK_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/arrays/arrays.pb.h"
#include "sconce/trainer/data/arrays/sets.h"
#include "sconce/trainer/data/split_plan.h"

namespace sconce::internal {

// Returns what the targets are, and never INFER: as the run has it, or else as
// the config says, or else as they look. It may throw.
absl::StatusOr<ArraysConfig::Task> ChooseTask(const ArraySet& train,
                                              const ArraysConfig& config,
                                              const SplitPlan& plan);

ArraysConfig::Task TaskOf(const DataSpec& spec);

// Returns the shape of one sample's target, less dimensions of size 1.
std::vector<std::int64_t> TargetShapeOf(const SourcedArray& targets);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_ARRAYS_TASK_H_
