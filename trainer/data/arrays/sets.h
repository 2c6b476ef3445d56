// Finds which of a file's arrays are what, by their names.

#ifndef SCONCE_TRAINER_DATA_ARRAYS_SETS_H_
#define SCONCE_TRAINER_DATA_ARRAYS_SETS_H_

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/arrays/array_file.h"
#include "sconce/trainer/data/arrays/arrays.pb.h"
#include "sconce/trainer/data/fitted_data.h"
#include "sconce/trainer/data/split_plan.h"

namespace sconce::internal {

// Arrays with a row for each of the same samples.
struct ArraySet {
  // Of the inputs, in their file.
  std::string name;
  SourcedArray inputs;
  // By their names in a batch, such as "attention_mask".
  std::map<std::string, SourcedArray> extras;
  // Empty for new inputs.
  SourcedArray targets;
};

struct ArraySets {
  ArraySet train;
  std::optional<ArraySet> val;
  std::optional<ArraySet> test;
  // What the training set is split by.
  std::optional<SourcedArray> groups;
  std::optional<SourcedArray> times;
};

// Both warn of the arrays that they leave out. A run of format version 1 reads
// no extra inputs.
absl::StatusOr<ArraySets> ReadSets(const ArraysConfig& config,
                                   const SplitPlan& plan);
absl::StatusOr<ArraySet> ReadNewInputs(const ArraysConfig& config,
                                       const FittedData& fitted);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_ARRAYS_SETS_H_
