// Fits the files that others publish to a module's PublishedLayout.

#ifndef SCONCE_MODULES_PRETRAINED_PUBLISHED_FILES_H_
#define SCONCE_MODULES_PRETRAINED_PUBLISHED_FILES_H_

#include <filesystem>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/formats/assign.h"
#include "sconce/modules/published_weights.h"

namespace sconce::internal {

// As AssignTensors. The report lists ignored entries as skipped, and the
// tensors of a head that starts fresh as missed.
absl::StatusOr<LoadReport> AssignPublished(const TensorDict& from,
                                           const TensorDict& to,
                                           const PublishedLayout& layout,
                                           Strictness strictness);

// Compares the layout's settings with the config.json, if there is one, of the
// model's folder that `weights` is, or in which it has a usual name.
absl::Status CheckPublishedSettings(const std::filesystem::path& weights,
                                    const PublishedLayout& layout);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_PRETRAINED_PUBLISHED_FILES_H_
