#include "sconce/trainer/run/evaluate_saved.h"

#include <memory>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/store.h"
#include "sconce/config/load.h"
#include "sconce/config/print.h"
#include "sconce/modules/updateable.h"
#include "sconce/modules/weights.h"
#include "sconce/trainer/components.h"
#include "sconce/trainer/evaluation.h"
#include "sconce/trainer/rehearsal.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/saved_model.h"
#include "sconce/trainer/run/saver.h"
#include "sconce/trainer/run/state.h"
#include "sconce/trainer/threads.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;

// Empty if the config's own weights are meant.
Path ChooseWeights(const ExperimentConfig& config,
                   const SavedEvaluation& request, FileSystem& files) {
  if (request.checkpoint != "best" && request.checkpoint != "last") {
    return request.checkpoint;
  }
  if (request.run_dir.empty()) {
    TORCH_CHECK(!config.model().weights().empty(),
                "there are no weights to evaluate; give --run_dir, "
                "--checkpoint=PATH or model.weights");
    return {};
  }
  TORCH_CHECK(OrThrow(IsRunFolder(files, request.run_dir)),
              request.run_dir.string(), ": is not a run's folder");
  // The scores are those of the run's own metric.
  ExperimentConfig stored;
  OrThrow(LoadConfig({.files = {request.run_dir / kConfigName}}, &stored));
  const CheckpointStore store(files, request.run_dir / kCheckpointsName,
                              RetentionOf(stored.checkpoint()));
  if (request.checkpoint == "best") {
    const RankedCheckpoints ranked = OrThrow(store.Best());
    if (!ranked.damaged.empty()) OrThrow(ranked.damaged.front().cause);
    if (!ranked.paths.empty()) return ranked.paths.front();
  }
  const auto newest = OrThrow(store.Newest());
  return newest.empty() ? request.run_dir / kWeightsName : newest.front();
}

std::shared_ptr<Model> LoadModel(const ExperimentConfig& config,
                                 const Path& weights, const Path& run_dir,
                                 DataModule& data, FileSystem& files) {
  if (ReadCheckpointInfo(files, weights).ok()) {
    const Checkpoint checkpoint = ReadModelParts(files, weights);
    ReplayData(checkpoint, data);
    return RestoreModel(config, data.spec(), checkpoint, files,
                        run_dir.empty() ? RunDirOf(weights) : run_dir);
  }
  UpdateTree(data, 0, 0);
  if (weights.empty()) return BuildModel(config, data.spec());
  return BuildModelAround(config, data.spec(),
                          OrThrow(ReadNamedWeights(weights.string())), files,
                          run_dir.empty() ? weights.parent_path() : run_dir);
}

std::optional<Checkpoint> TrainerPartOf(const Path& path) {
  auto checkpoint =
      ReadCheckpoint(LocalFileSystem(), path, {.parts = {kTrainerPart}});
  if (absl::IsDataLoss(checkpoint.status()) &&
      ReadCheckpointInfo(LocalFileSystem(), path).ok()) {
    OrThrow(checkpoint.status());
  }
  if (!checkpoint.ok()) return std::nullopt;
  return *std::move(checkpoint);
}

}  // namespace

std::optional<std::string> ConfigOfCheckpoint(const Path& path) {
  const std::optional<Checkpoint> saved = TrainerPartOf(path);
  if (!saved.has_value()) return std::nullopt;
  return PrintConfig(ConfigIn(*saved));
}

absl::StatusOr<SavedMetrics> EvaluateSaved(const ExperimentConfig& config,
                                           const SavedEvaluation& request) {
  return CatchAsStatus([&]() -> absl::StatusOr<SavedMetrics> {
    FileSystem& files = LocalFileSystem();
    const Path weights = ChooseWeights(config, request, files);
    const std::shared_ptr<DataModule> data = BuildData(config);
    const std::optional<Checkpoint> saved = TrainerPartOf(weights);
    const bool data_differs =
        saved && FingerprintIn(*saved) != FingerprintOf(*data);
    const bool is_test = request.split == SavedEvaluation::Split::kTest;
    const auto& split = is_test ? data->splits().test : data->splits().val;
    TORCH_CHECK(split != nullptr, "data: has no ",
                is_test ? "test" : "validation", " samples");
    const std::shared_ptr<Model> model =
        LoadModel(config, weights, request.run_dir, *data, files);

    const std::int64_t batch_size = config.data().batch_size();
    const Trial trial = TryOneBatch(*model, *data, batch_size);
    const ScopedThreads threads(
        config.trainer().has_threads()
            ? config.trainer().threads()
            : ThreadsFor(trial.largest_operation, at::get_num_threads()));
    return SavedMetrics{
        .source = weights.empty() ? config.model().weights() : weights.string(),
        .metrics = Evaluate(
            *model, *split,
            {.prefix = is_test ? "test/" : "val/", .batch_size = batch_size}),
        .data_differs = data_differs};
  });
}

}  // namespace sconce::internal
