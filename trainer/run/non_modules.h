// Non-modules stay out of checkpoints, yet a resumed run must not need the
// files that they were loaded from. So a run copies their weights once, each
// into a folder in the format of a checkpoint. Errors are thrown as
// StatusError.

#ifndef SCONCE_TRAINER_RUN_NON_MODULES_H_
#define SCONCE_TRAINER_RUN_NON_MODULES_H_

#include <filesystem>

#include "sconce/base/file_system.h"
#include "sconce/modules/model.h"

namespace sconce::internal {

// Call it before the model trains.
void SaveNonModules(FileSystem& files, const std::filesystem::path& folder,
                    Model& model);

// Loads those of a model built under SkipWeights. What `folder` lacks comes
// from the `weights` in its config.
void LoadNonModules(FileSystem& files, const std::filesystem::path& folder,
                    Model& model);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_NON_MODULES_H_
