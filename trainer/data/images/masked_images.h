#ifndef SCONCE_TRAINER_DATA_IMAGES_MASKED_IMAGES_H_
#define SCONCE_TRAINER_DATA_IMAGES_MASKED_IMAGES_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/images/images.pb.h"
#include "sconce/trainer/data/sample_identities.h"

namespace sconce::internal {

// What a loader gives, for images with classes or with masks.
struct LoadedImages {
  DataSpec spec;
  DataSplits splits;
  // With what the files decided.
  ImagesConfig config;

  // Calls `class_names` unless the plan has fitted them.
  absl::Status SetSpec(
      const SplitPlan& plan, std::vector<std::int64_t> shape,
      absl::FunctionRef<absl::StatusOr<std::vector<std::string>>()>
          class_names);

  // The arrays are for training, validation and testing; a held-out set may be
  // null. `count` counts the classes of the training images at some indices.
  absl::Status SetSplits(
      const SplitPlan& plan,
      const std::array<std::shared_ptr<Dataset>, 3>& sets,
      const std::array<SampleIdentities, 3>& identities,
      absl::FunctionRef<std::vector<std::int64_t>(const at::Tensor&)> count);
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
