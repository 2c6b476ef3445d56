// Finds the published model that a config starts from. Errors are thrown as
// StatusError.

#ifndef SCONCE_TRAINER_LOAD_PUBLISHED_H_
#define SCONCE_TRAINER_LOAD_PUBLISHED_H_

#include <filesystem>
#include <memory>

#include "sconce/modules/pretrained/model_source.h"
#include "sconce/trainer/experiment.pb.h"

namespace sconce::internal {

// Returns null unless the model's config names published files itself.
std::shared_ptr<ModelSource> SourceOf(const ExperimentConfig& config);

// Fills in what such a name stands for now, unless a run has done so.
ExperimentConfig WithResolvedModel(ExperimentConfig config);

// Returns the folder of that model, or the published one that model.weights
// names, or nothing.
std::filesystem::path PublishedFolderOf(const ExperimentConfig& config);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOAD_PUBLISHED_H_
