#ifndef SCONCE_TRAINER_DATA_ARRAYS_TARGETS_H_
#define SCONCE_TRAINER_DATA_ARRAYS_TARGETS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "sconce/modules/data_spec.h"
#include "sconce/trainer/data/arrays/array_file.h"
#include "sconce/trainer/data/arrays/arrays.pb.h"
#include "sconce/trainer/data/arrays/sets.h"
#include "sconce/trainer/data/mask_classes.h"

namespace sconce::internal {

// Fills in either the classes of `spec` or its targets, whose moments come from
// `training_rows`. It may throw.
absl::Status DescribeTargets(const ArraySets& sets, const ArraysConfig& config,
                             ArraysConfig::Task task,
                             const at::Tensor& training_rows, DataSpec& spec);

// The rows of an array as the targets that a DataSpec describes. Its methods
// may throw.
class ArrayTargets {
 public:
  static absl::StatusOr<ArrayTargets> Create(const SourcedArray& array,
                                             const ArraysConfig& config,
                                             const DataSpec& spec);

  at::Tensor Gather(const at::Tensor& indices) const;

  // Counts the classes of `training_rows` into `spec`, if there are classes.
  void CountClasses(const at::Tensor& training_rows, DataSpec& spec) const;

 private:
  absl::Status ReadClasses(const DataSpec& spec);

  SourcedArray array_;
  ArraysConfig::Task task_ = ArraysConfig::REGRESSION;
  // Of every row, if each has one.
  at::Tensor classes_;
  MaskClasses by_position_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_ARRAYS_TARGETS_H_
