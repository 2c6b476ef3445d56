#ifndef SCONCE_TRAINER_DATA_ARRAYS_TARGETS_H_
#define SCONCE_TRAINER_DATA_ARRAYS_TARGETS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "sconce/modules/data_spec.h"
#include "sconce/trainer/data/arrays/array_file.h"
#include "sconce/trainer/data/arrays/arrays.pb.h"

namespace sconce::internal {

// Whether the task is classification.
bool HoldsClasses(const SourcedArray& array, ArraysConfig::Task task);

// Decides the task, and fills in either the classes of `spec` or its targets,
// whose moments come from `training_rows`. It may throw.
absl::Status DescribeTargets(const SourcedArray& array, ArraysConfig::Task task,
                             const at::Tensor& training_rows, DataSpec& spec);

// The rows of an array as the targets that a DataSpec describes.
class ArrayTargets {
 public:
  static absl::StatusOr<ArrayTargets> Create(SourcedArray array,
                                             const DataSpec& spec);

  at::Tensor Gather(const at::Tensor& indices) const;

 private:
  SourcedArray array_;
  // Of every row. Undefined for regression.
  at::Tensor classes_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_ARRAYS_TARGETS_H_
