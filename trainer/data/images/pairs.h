// Finds each image's mask, by its name.

#ifndef SCONCE_TRAINER_DATA_IMAGES_PAIRS_H_
#define SCONCE_TRAINER_DATA_IMAGES_PAIRS_H_

#include <array>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/images/images.pb.h"

namespace sconce::internal {

struct ImagePair {
  std::string image;
  std::string mask;
  // The path that they share below their split, without its extension.
  std::string name;
};

// Those of training, validation and the test, each sorted by its images.
using ImagePairs = std::array<std::vector<ImagePair>, 3>;

// Whether `mask_path` is set, or `path` or its training folder holds a folder
// of images and one of masks.
bool HasMasks(const ImagesConfig& config);

// Fails for an image without a mask, and warns of a mask without an image.
absl::StatusOr<ImagePairs> ListPairs(const ImagesConfig& config);

// Returns all images in and below `path` that are not masks, sorted.
absl::StatusOr<std::vector<std::string>> ListImagesWithoutMasks(
    const ImagesConfig& config);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_PAIRS_H_
