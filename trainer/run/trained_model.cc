#include "sconce/trainer/run/trained_model.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/store.h"
#include "sconce/config/diff.h"
#include "sconce/config/load.h"
#include "sconce/config/print.h"
#include "sconce/modules/updateable.h"
#include "sconce/modules/weights.h"
#include "sconce/trainer/components.h"
#include "sconce/trainer/run/fitted_file.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/saved_model.h"
#include "sconce/trainer/run/saver.h"
#include "sconce/trainer/run/state.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;

ExperimentConfig ConfigOfRun(const Path& run_dir) {
  ExperimentConfig config;
  OrThrow(LoadConfig({.files = {run_dir / kConfigName}}, &config));
  return config;
}

std::optional<Checkpoint> TrainerPartOf(FileSystem& files, const Path& path) {
  auto checkpoint = ReadCheckpoint(files, path, {.parts = {kTrainerPart}});
  if (absl::IsDataLoss(checkpoint.status()) &&
      ReadCheckpointInfo(files, path).ok()) {
    OrThrow(checkpoint.status());
  }
  if (!checkpoint.ok()) return std::nullopt;
  return *std::move(checkpoint);
}

Path WeightsInRun(FileSystem& files, const Path& run_dir, bool best) {
  CheckIsRun(run_dir);
  CheckCheckpointsLink(run_dir);
  // The scores are those of the run's own metric.
  const CheckpointStore store(files, run_dir / kCheckpointsName,
                              RetentionOf(ConfigOfRun(run_dir).checkpoint()));
  if (best) {
    const RankedCheckpoints ranked = OrThrow(store.Best());
    if (!ranked.damaged.empty()) OrThrow(ranked.damaged.front().cause);
    if (!ranked.paths.empty()) return ranked.paths.front();
  }
  const auto newest = OrThrow(store.Newest());
  return newest.empty() ? run_dir / kWeightsName : newest.front();
}

}  // namespace

void CheckIsRun(const Path& run_dir) {
  if (OrThrow(IsRunFolder(LocalFileSystem(), run_dir))) return;
  throw StatusError(absl::NotFoundError(
      absl::StrCat(run_dir.string(), ": is not a run's folder")));
}

Path RunHolding(const Path& weights) {
  const Path parent = weights.has_parent_path() ? weights.parent_path() : ".";
  for (const Path& folder : {weights, parent, RunDirOf(weights)}) {
    if (IsRunFolder(LocalFileSystem(), folder).value_or(false)) return folder;
  }
  return {};
}

std::optional<std::string> ConfigOfCheckpoint(const Path& path) {
  const std::optional<Checkpoint> saved =
      TrainerPartOf(LocalFileSystem(), path);
  if (!saved.has_value()) return std::nullopt;
  return PrintConfig(ConfigIn(*saved));
}

TrainedModel::TrainedModel(ExperimentConfig config, const Path& run_dir,
                           const std::string& checkpoint)
    : config_(std::move(config)),
      files_(std::make_shared<RunFiles>(LocalFileSystem(), config_.trainer())),
      run_dir_(run_dir) {
  FileSystem& files = *files_;
  if (!run_dir.empty()) files_->HoldsCheckpoints(run_dir / kCheckpointsName);
  if (checkpoint != "best" && checkpoint != "last") {
    weights_ = checkpoint;
  } else if (!run_dir.empty()) {
    weights_ = WeightsInRun(files, run_dir, checkpoint == "best");
  }
  TORCH_CHECK(!source().empty(),
              "there are no weights to evaluate; give --run_dir, "
              "--checkpoint=PATH or model.weights");
  if (const auto info = ReadCheckpointInfo(files, weights_);
      info.ok() && !weights_.empty()) {
    info_ = *info;
  }
  // "PATH:module" is no file, and no run's whole model.
  if (run_dir_.empty() && files.KindOf(source()).value_or(FileKind::kMissing) !=
                              FileKind::kMissing) {
    run_dir_ = RunHolding(source());
  }
  if (run_dir_.empty()) return;
  fitted_ = ReadFittedData(files, run_dir_);
  // Weights may fit a model that computes something else, as with other heads.
  const auto trained_with = CatchAsStatus(
      [&]() -> absl::StatusOr<ExperimentConfig> { return TrainingConfig(); });
  if (!trained_with.ok()) return;
  for (const ConfigChange& change :
       DiffConfigs(trained_with->model(), config_.model())) {
    if (change.path.empty() || change.path.ends_with("weights") ||
        change.path.starts_with("generate"))
      continue;
    LOG(WARNING) << "model." << change.path << " is " << change.after
                 << ", but the weights were trained with " << change.before;
  }
}

std::string TrainedModel::source() const {
  return weights_.empty() ? config_.model().weights() : weights_.string();
}

std::optional<Checkpoint> TrainedModel::TrainerPart() const {
  return TrainerPartOf(*files_, source());
}

ExperimentConfig TrainedModel::TrainingConfig() const {
  if (!run_dir_.empty()) return ConfigOfRun(run_dir_);
  const std::optional<Checkpoint> saved = TrainerPart();
  return saved.has_value() ? ConfigIn(*saved) : config_;
}

std::shared_ptr<Model> TrainedModel::Build(const DataSpec& spec) const {
  if (weights_.empty()) return BuildModel(config_, spec);
  FileSystem& files = *files_;
  if (info_.has_value()) {
    return RestoreModel(config_, spec, ReadModelParts(files, weights_), files,
                        run_dir_.empty() ? RunDirOf(weights_) : run_dir_);
  }
  const TensorFile file = OrThrow(ReadNamedWeights(weights_.string()));
  if (!file.metadata.contains("step") && run_dir_.empty()) {
    // Not ours, so a family's renames apply.
    ExperimentConfig config = config_;
    config.mutable_model()->set_weights(weights_.string());
    return BuildModel(config, spec);
  }
  return BuildModelAround(config_, spec, file, files,
                          run_dir_.empty() ? weights_.parent_path() : run_dir_);
}

void TrainedModel::Replay(Object& data) const {
  if (info_.has_value()) {
    ReplayData({.step = info_->step, .epoch = info_->epoch}, data);
  } else {
    UpdateTree(data, 0, 0);
  }
}

}  // namespace sconce::internal
