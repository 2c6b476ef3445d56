#include "sconce/trainer/load/saved_model.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/checkpoint_info.h"
#include "sconce/checkpoint/run_result.h"
#include "sconce/modules/adapters/frozen_base.h"
#include "sconce/modules/pretrained/published_files.h"
#include "sconce/modules/tree/skip_weights.h"
#include "sconce/modules/tree/tree.h"
#include "sconce/modules/updateable.h"
#include "sconce/modules/weights.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/model_files.h"
#include "sconce/trainer/run/non_modules.h"

namespace sconce::internal {

void DeclareTreeState(Object& root, const StateRegistry& state) {
  for (const NamedNode& member : ListTree(AsTreeNode(root))) {
    auto* const object = dynamic_cast<Object*>(member.node.updateable);
    if (object == nullptr || member.in_non_module) continue;
    StateRegistry scope = state.Scope(member.path);
    object->DeclareState(scope);
  }
}

Checkpoint CaptureModel(Model& model, const Progress& progress) {
  Checkpoint checkpoint = {.step = progress.step,
                           .epoch = progress.epoch_of_last_step()};
  checkpoint.parts[kModelPart] =
      WeightsOf(model, checkpoint.epoch, checkpoint.step);
  const StateRegistry state;
  DeclareTreeState(model, state);
  CapturePart(state, kModelStatePart, checkpoint);
  return checkpoint;
}

std::shared_ptr<Model> BuildModelAround(const ExperimentConfig& config,
                                        const DataSpec& spec,
                                        const TensorFile& weights,
                                        FileSystem& files,
                                        const std::filesystem::path& run_dir) {
  ExperimentConfig own = WithModelFilesOf(files, run_dir, config);
  // Adapters need their base, and not the other adapters that they may have
  // started from.
  const std::optional<std::string> base = BaseSourceOf(weights);
  const std::string& named = config.model().weights();
  if (base.has_value() && !named.empty()) {
    if (std::filesystem::exists(run_dir / kKeptBase)) {
      own.mutable_model()->set_weights(run_dir / kKeptBase);
    } else if (!std::filesystem::exists(named) ||
               BaseOfAdapters(named).has_value()) {
      own.mutable_model()->set_weights(*base);
    }
  }
  const HeadsWillBeFilled quiet;
  std::shared_ptr<Model> model;
  const auto build = [&](bool skip_weights) {
    {
      std::optional<SkipWeights> skip;
      if (skip_weights) skip.emplace();
      model = BuildModel(own, spec);
    }
    // First, since the model's replay may use them.
    LoadNonModules(files, run_dir / kNonModulesName, *model);
    OrThrow(WithContext(RestoreWeights(*model, weights), kModelPart));
  };
  const absl::Status status = CatchAsStatus([&] { build(!base.has_value()); });
  // A constructor may size one child after what another's weights made of it.
  if (!status.ok() && !CatchAsStatus([&] { build(base.has_value()); }).ok())
    OrThrow(status);
  return model;
}

std::shared_ptr<Model> RestoreModel(const ExperimentConfig& config,
                                    const DataSpec& spec,
                                    const Checkpoint& checkpoint,
                                    FileSystem& files,
                                    const std::filesystem::path& run_dir) {
  const auto weights = checkpoint.parts.find(kModelPart);
  TORCH_CHECK(weights != checkpoint.parts.end(), "it has no weights");
  std::shared_ptr<Model> model =
      BuildModelAround(config, spec, weights->second, files, run_dir);
  RestoreModelState(checkpoint, *model);
  return model;
}

void RestoreModelState(const Checkpoint& checkpoint, Model& model) {
  const StateRegistry state;
  DeclareTreeState(model, state);
  RestorePart(checkpoint, kModelStatePart, state);
}

Checkpoint ReadModelParts(FileSystem& files,
                          const std::filesystem::path& path) {
  CheckpointReadOptions options = {.parts = {kModelPart}};
  const CheckpointInfo info = OrThrow(ReadCheckpointInfo(files, path));
  for (const CheckpointInfo::Part& part : info.parts) {
    if (part.name == kModelStatePart || part.name == kTrainerPart)
      options.parts.push_back(part.name);
  }
  return OrThrow(ReadCheckpoint(files, path, options));
}

std::filesystem::path RunDirOf(const std::filesystem::path& checkpoint) {
  constexpr std::uint64_t kMostBytes = 1 << 16;
  const std::filesystem::path folder = (checkpoint / "..").lexically_normal();
  std::filesystem::path above = (folder / "..").lexically_normal();
  const auto owner =
      ReadFile(LocalFileSystem(), folder / kOwnerName, kMostBytes);
  if (owner.ok() && !LooksLikeRun(LocalFileSystem(), above)) return *owner;
  return above;
}

void ReplayData(const Checkpoint& checkpoint, Object& data) {
  UpdateTree(data, checkpoint.epoch,
             std::max<std::int64_t>(checkpoint.step - 1, 0),
             /*on_load_weights=*/true);
}

}  // namespace sconce::internal
