#include "sconce/trainer/run/evaluate_saved.h"

#include <memory>

#include "sconce/base/status.h"
#include "sconce/config/print.h"
#include "sconce/trainer/components.h"
#include "sconce/trainer/evaluation.h"
#include "sconce/trainer/rehearsal.h"
#include "sconce/trainer/run/state.h"
#include "sconce/trainer/run/trained_model.h"
#include "sconce/trainer/threads.h"

namespace sconce::internal {
namespace {

// Whether the weights were trained on other data. It refuses data that was then
// also scaled differently.
bool DataDiffers(const TrainedModel& trained, DataModule& data) {
  const std::optional<Checkpoint> saved = TrainerPartOf(trained.source());
  if (!saved || FingerprintIn(*saved) == FingerprintOf(data)) return false;
  TORCH_CHECK(
      trained.fitted() != nullptr || data.Preprocessing().tensors.empty(),
      trained.source(),
      ": was trained on other data, whose preprocessing only its run's "
      "folder has; give --run_dir");
  return true;
}

}  // namespace

std::optional<std::string> ConfigOfCheckpoint(
    const std::filesystem::path& path) {
  const std::optional<Checkpoint> saved = TrainerPartOf(path);
  if (!saved.has_value()) return std::nullopt;
  return PrintConfig(ConfigIn(*saved));
}

absl::StatusOr<SavedMetrics> EvaluateSaved(const ExperimentConfig& config,
                                           const SavedEvaluation& request) {
  return CatchAsStatus([&]() -> absl::StatusOr<SavedMetrics> {
    const TrainedModel trained(config, request.run_dir, request.checkpoint);
    const auto& fitted = trained.fitted();
    const std::shared_ptr<DataModule> data = BuildData(config, fitted);
    const bool data_differs = DataDiffers(trained, *data);
    const bool is_test = request.split == SavedEvaluation::Split::kTest;
    const auto& split = is_test ? data->splits().test : data->splits().val;
    TORCH_CHECK(split != nullptr, "data: has no ",
                is_test ? "test" : "validation", " samples");
    trained.Replay(*data);
    const std::shared_ptr<Model> model =
        trained.Build(fitted != nullptr ? fitted->spec : data->spec());

    const std::int64_t batch_size = config.data().batch_size();
    const Trial trial = TryOneBatch(*model, *data, batch_size);
    const ScopedThreads threads(
        config.trainer().has_threads()
            ? config.trainer().threads()
            : ThreadsFor(trial.largest_operation, at::get_num_threads()));
    return SavedMetrics{
        .source = trained.source(),
        .metrics = Evaluate(
            *model, *split,
            {.prefix = is_test ? "test/" : "val/", .batch_size = batch_size}),
        .data_differs = data_differs};
  });
}

}  // namespace sconce::internal
