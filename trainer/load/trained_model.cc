#include "sconce/trainer/load/trained_model.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/file_system.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/checkpoint/run_result.h"
#include "sconce/config/diff.h"
#include "sconce/config/print.h"
#include "sconce/modules/data_spec.h"
#include "sconce/modules/object.h"
#include "sconce/modules/pretrained/published_folder.h"
#include "sconce/modules/updateable.h"
#include "sconce/modules/weights.h"
#include "sconce/trainer/load/published.h"
#include "sconce/trainer/load/run_data.h"
#include "sconce/trainer/load/saved_model.h"
#include "sconce/trainer/options/resolve.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/run/find_start.h"
#include "sconce/trainer/run/fitted_file.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/samples_file.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;

std::optional<Checkpoint> TrainerPartOf(FileSystem& files, const Path& path) {
  auto checkpoint = ReadCheckpoint(files, path, {.parts = {kTrainerPart}});
  if (absl::IsDataLoss(checkpoint.status()) &&
      ReadCheckpointInfo(files, path).ok()) {
    OrThrow(checkpoint.status());
  }
  if (!checkpoint.ok()) return std::nullopt;
  return *std::move(checkpoint);
}

// Whether both configs ask for the same split of the same samples.
bool SplitAlike(const ExperimentConfig& a, const ExperimentConfig& b) {
  const auto seed = [](const ExperimentConfig& config) {
    return config.data().has_split_seed() ? config.data().split_seed()
                                          : config.seed();
  };
  return seed(a) == seed(b) &&
         std::ranges::none_of(DiffConfigs(a.data(), b.data()),
                              [](const ConfigChange& change) {
                                return change.path.ends_with("_fraction") ||
                                       change.path.starts_with("split_by");
                              });
}

void WarnOfChanges(const ModelConfig& trained, const ModelConfig& now) {
  for (const ConfigChange& change : DiffConfigs(trained, now)) {
    if (change.path.empty() || change.path.ends_with("weights") ||
        change.path.starts_with("generate") ||
        change.path.starts_with("resolved"))
      continue;
    LOG(WARNING) << "model." << change.path << " is " << change.after
                 << ", but the weights were trained with " << change.before;
  }
}

}  // namespace

void CheckIsRun(const Path& run_dir) {
  if (OrThrow(IsRunFolder(LocalFileSystem(), run_dir))) return;
  throw StatusError(absl::NotFoundError(
      absl::StrCat(run_dir.string(), ": is not a run's folder")));
}

Path RunThatWrote(const std::string& weights) {
  std::error_code ignored;
  if (weights.empty() || !std::filesystem::exists(weights, ignored)) return {};
  Path path = (std::filesystem::absolute(weights) / "")
                  .lexically_normal()
                  .parent_path();
  if (path.filename().string().starts_with("model") &&
      path.extension() == ".safetensors")
    path = path.parent_path();
  if (!LooksLikeRun(LocalFileSystem(), path) &&
      (path.parent_path().filename() == kCheckpointsName ||
       std::filesystem::exists(path.parent_path() / kOwnerName, ignored))) {
    path = (RunDirOf(path) / "").parent_path();
  }
  return OrThrow(IsRunFolder(LocalFileSystem(), path)) ? path : Path();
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
  const bool is_path = checkpoint != "best" && checkpoint != "last";
  // The folder that stands for the weights, if one does.
  Path run = run_dir.empty() ? Path(config_.model().weights()) : run_dir;
  if (is_path) run = checkpoint;
  if (!is_path && !run_dir.empty()) CheckIsRun(run_dir);
  if (!run.empty() && LooksLikeRun(files, run)) {
    CheckCheckpointsLink(run);
    files_->HoldsCheckpoints(run / kCheckpointsName);
    OrThrow(ReadRunWeights(
        files, run,
        checkpoint == "last" ? RunWeights::kLast : RunWeights::kResult,
        [&](const Path& found) {
          return CatchAsStatus([&] { Read(found); });
        }));
    run_dir_ = run;
  } else if (is_path) {
    Read(checkpoint);
    // Another run's weights need that run's preprocessing.
    if (const Path own = RunThatWrote(checkpoint); !own.empty()) run_dir_ = own;
  }
  if (weights_.empty() &&
      (config_.model().weights().empty() ||
       !FolderOfWeights(config_.model().weights()).empty())) {
    config_ = WithResolvedModel(config_);
    published_ = PublishedFolderOf(config_);
    if (!published_.empty()) return;
  }
  TORCH_CHECK(!source().empty(),
              "there are no weights to evaluate; give --run_dir, "
              "--checkpoint=PATH or model.weights");
  // "PATH:module" is no file, and no run's whole model.
  if (run_dir_.empty() && files.KindOf(source()).value_or(FileKind::kMissing) !=
                              FileKind::kMissing) {
    run_dir_ = RunHolding(source());
  }
  if (!run_dir_.empty()) fitted_ = ReadFittedData(files, run_dir_);
  // Weights may fit a model that computes something else, as with other heads.
  const auto trained_with = CatchAsStatus(
      [&]() -> absl::StatusOr<ExperimentConfig> { return TrainingConfig(); });
  if (trained_with.ok()) config_ = WithResolvedOf(*trained_with, config_);
  config_ = WithResolvedModel(config_);
  if (trained_with.ok() && !run_dir_.empty())
    WarnOfChanges(trained_with->model(), config_.model());
}

std::string TrainedModel::source() const {
  if (weights_.empty() && config_.model().weights().empty()) return published_;
  return weights_.empty() ? config_.model().weights() : weights_.string();
}

void TrainedModel::Read(const Path& weights) {
  weights_ = weights;
  checkpoint_.reset();
  const absl::Status is_checkpoint =
      ReadCheckpointInfo(*files_, weights).status();
  if (is_checkpoint.ok()) checkpoint_ = ReadModelParts(*files_, weights);
  if (absl::IsNotFound(is_checkpoint) &&
      weights.parent_path().filename() == kCheckpointsName)
    OrThrow(is_checkpoint);
}

std::optional<DataFingerprint> TrainedModel::Fingerprint() const {
  if (!published_.empty()) return std::nullopt;
  if (checkpoint_.has_value() && checkpoint_->parts.contains(kTrainerPart)) {
    // A run that reloads its data may have had more since.
    if (run_dir_.empty() ||
        config_.trainer().reload_dataloaders_every_n_epochs() == 0)
      return FingerprintIn(*checkpoint_);
  }
  if (const auto samples =
          run_dir_.empty() ? std::nullopt : ReadSamples(*files_, run_dir_))
    return samples->fingerprint;
  const std::optional<Checkpoint> saved = TrainerPartOf(*files_, source());
  return saved.has_value() ? std::optional(FingerprintIn(*saved))
                           : std::nullopt;
}

DataHistory TrainedModel::HistoryFor(const ExperimentConfig& config) const {
  DataHistory history = HistoryOfRun(
      *files_, run_dir_.empty() ? weights_ : run_dir_, Fingerprint());
  history.split.is_own = SplitAlike(TrainingConfig(), config);
  return history;
}

ExperimentConfig TrainedModel::TrainingConfig() const {
  if (!run_dir_.empty())
    return StoredConfig(*files_, run_dir_).value_or(config_);
  const std::optional<Checkpoint> saved = TrainerPartOf(*files_, source());
  return saved.has_value() ? ConfigIn(*saved) : config_;
}

std::shared_ptr<Model> TrainedModel::Build(const DataSpec& spec) {
  if (weights_.empty()) return BuildModel(config_, spec);
  FileSystem& files = *files_;
  if (checkpoint_.has_value()) {
    const Checkpoint whole = *checkpoint_;
    checkpoint_->parts.erase(kModelPart);
    return RestoreModel(config_, spec, whole, files,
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
  if (checkpoint_.has_value()) {
    ReplayData(*checkpoint_, data);
  } else {
    UpdateTree(data, 0, 0);
  }
}

}  // namespace sconce::internal
