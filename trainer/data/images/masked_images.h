#ifndef SCONCE_TRAINER_DATA_IMAGES_MASKED_IMAGES_H_
#define SCONCE_TRAINER_DATA_IMAGES_MASKED_IMAGES_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/images/images.pb.h"

namespace sconce::internal {

struct LoadedImages {
  DataSpec spec;
  DataSplits splits;
  // With what the files decided.
  ImagesConfig config;
};

// Reads images that each have a mask, whose values are the pixels' classes.
absl::StatusOr<LoadedImages> LoadMaskedImages(const ImagesConfig& config,
                                              const SplitPlan& plan);

// Returns `config`, set to stretch whole images to the size of a sample unless
// it has a `resize`. `shape` stands in for an unset size.
ImagesConfig Uncropped(ImagesConfig config,
                       const std::vector<std::int64_t>& shape);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_MASKED_IMAGES_H_
