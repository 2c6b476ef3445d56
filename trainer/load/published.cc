#include "sconce/trainer/load/published.h"

#include "sconce/base/context.h"
#include "sconce/modules/pretrained/published_folder.h"
#include "sconce/trainer/load/build.h"

namespace sconce::internal {

std::shared_ptr<ModelSource> SourceOf(const ExperimentConfig& config) {
  std::shared_ptr<ModelSource> source;
  InContext("model",
            [&] { source = CreateIfRegistered<ModelSource>(config.model()); });
  return source;
}

ExperimentConfig WithResolvedModel(ExperimentConfig config) {
  if (const auto source = SourceOf(config))
    source->Resolve(*config.mutable_model());
  return config;
}

std::filesystem::path PublishedFolderOf(const ExperimentConfig& config) {
  std::filesystem::path folder = FolderOfWeights(config.model().weights());
  if (const auto source = SourceOf(config))
    InContext("model", [&] { folder = source->Folder(); });
  return folder;
}

}  // namespace sconce::internal
