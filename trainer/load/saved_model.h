// Moves a model to and from a checkpoint. Errors are thrown as StatusError.

#ifndef SCONCE_TRAINER_LOAD_SAVED_MODEL_H_
#define SCONCE_TRAINER_LOAD_SAVED_MODEL_H_

#include <filesystem>
#include <memory>

#include "sconce/base/file_system.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/checkpoint/state.h"
#include "sconce/modules/data_spec.h"
#include "sconce/modules/model.h"
#include "sconce/modules/object.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/progress.h"

namespace sconce::internal {

// Asks each object in the tree for its state, under its path.
void DeclareTreeState(Object& root, const StateRegistry& state);

// Returns a checkpoint of the model alone. It shares the model's tensors.
Checkpoint CaptureModel(Model& model, const Progress& progress);

// Builds the model as it was when it had `weights`. It reads the `weights` of
// its config only if it must. `run_dir` is the folder of the run that saved it.
std::shared_ptr<Model> BuildModelAround(const ExperimentConfig& config,
                                        const DataSpec& spec,
                                        const TensorFile& weights,
                                        FileSystem& files,
                                        const std::filesystem::path& run_dir);

// Does the same from a checkpoint, with the state that the model declares.
std::shared_ptr<Model> RestoreModel(const ExperimentConfig& config,
                                    const DataSpec& spec,
                                    const Checkpoint& checkpoint,
                                    FileSystem& files,
                                    const std::filesystem::path& run_dir);

// Does the last part of that.
void RestoreModelState(const Checkpoint& checkpoint, Model& model);

// Reads only what RestoreModel needs, and the trainer's part.
Checkpoint ReadModelParts(FileSystem& files, const std::filesystem::path& path);

// Returns the run's folder, for a checkpoint that lies where runs put them.
std::filesystem::path RunDirOf(const std::filesystem::path& checkpoint);

// Gives the data the state of the last step before `checkpoint`.
void ReplayData(const Checkpoint& checkpoint, Object& data);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOAD_SAVED_MODEL_H_
