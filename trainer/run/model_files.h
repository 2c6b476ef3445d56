// A run copies the files that its model is built from, such as an exported
// graph, so that it needs nothing outside its folder. Errors are thrown as
// StatusError.

#ifndef SCONCE_TRAINER_RUN_MODEL_FILES_H_
#define SCONCE_TRAINER_RUN_MODEL_FILES_H_

#include <filesystem>

#include "sconce/base/file_system.h"
#include "sconce/trainer/experiment.pb.h"

namespace sconce::internal {

// Copies each file that a field of the model's config marks as `kept`. A run
// that branches from `former_run` takes that one's copies.
void SaveModelFiles(FileSystem& files, const std::filesystem::path& run_dir,
                    ExperimentConfig config,
                    const std::filesystem::path& former_run);

// Refuses a file that is still there, but differs from the run's copy.
void CheckModelFiles(FileSystem& files, const std::filesystem::path& run_dir,
                     ExperimentConfig config);

// Returns `config` with the paths of the run's copies, where it has them.
ExperimentConfig WithModelFilesOf(FileSystem& files,
                                  const std::filesystem::path& run_dir,
                                  ExperimentConfig config);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_MODEL_FILES_H_
