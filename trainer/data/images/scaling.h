// The fields that decide an image's values, which a run stores for later ones.

#ifndef SCONCE_TRAINER_DATA_IMAGES_SCALING_H_
#define SCONCE_TRAINER_DATA_IMAGES_SCALING_H_

#include "absl/status/status.h"
#include "sconce/trainer/data/fitted_data.h"
#include "sconce/trainer/data/images/images.pb.h"

namespace sconce::internal {

// Returns them as a run's preprocessing.
TensorFile StoredScaling(const ImagesConfig& config);

// Fills in what `config` leaves unset from the run that `fitted` is of, if any.
ImagesConfig WithScalingOf(const FittedData* fitted, ImagesConfig config);

// Does the same from a published model's folder, if that is not empty. It may
// throw.
ImagesConfig WithScalingOf(const std::filesystem::path& published,
                           ImagesConfig config);

// Fails if `config` sets another mean or deviation than that run had.
absl::Status CheckKeepsScaling(const FittedData& fitted,
                               const ImagesConfig& config);

// A run that saw no 16-bit image has no depth, and a guess from the new files
// would make the result for one of them depend on the others.
absl::Status CheckDepthIsKnown(const ImagesConfig& given,
                               const ImagesConfig& decided);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_SCALING_H_
