#include "sconce/trainer/logging/announcements.h"

#include <cstring>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/config/slot.h"
#include "sconce/trainer/device/gpus.h"
#include "sconce/trainer/distributed/model_shards.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/options/rank_counts.h"

namespace sconce::internal {
namespace {

std::int64_t CountParameters(Model& model) {
  std::set<const c10::TensorImpl*> counted;
  std::int64_t count = 0;
  for (const at::Tensor& parameter : model.parameters()) {
    if (counted.insert(parameter.unsafeGetTensorImpl()).second) {
      count += WholeNumel(model, parameter);
    }
  }
  return count;
}

std::int64_t SizeOf(const std::shared_ptr<Dataset>& split) {
  return split == nullptr ? 0 : split->size();
}

std::string DescribeTraining(const DataSplits& splits) {
  if (splits.stream != nullptr) return "a stream of";
  if (splits.train != nullptr) return absl::StrCat(splits.train->size());
  return absl::StrJoin(
      splits.named_train, " + ", [](std::string* out, const auto& named) {
        absl::StrAppend(out, named.second->size(), " (", named.first, ")");
      });
}

// The samples of one step.
std::int64_t GlobalBatch(const ExperimentConfig& config) {
  return RankCount(config.trainer()) * config.data().batch_size() *
         config.trainer().accumulate_grad_batches();
}

std::string DescribeRanks(const ExperimentConfig& config) {
  const TrainerConfig& trainer = config.trainer();
  if (RankCount(trainer) == 1) return "";
  return absl::StrFormat("\nRanks: %d on %s, with a global batch of %d samples",
                         RankCount(trainer),
                         trainer.num_nodes() > 1
                             ? absl::StrCat(trainer.num_nodes(), " machines")
                             : "one machine",
                         GlobalBatch(config));
}

}  // namespace

std::string DescribeChangeOfRanks(const ExperimentConfig& former,
                                  const ExperimentConfig& config,
                                  const Progress& progress) {
  return absl::StrFormat(
      "The number of ranks was %d and is now %d, so the global batch goes from "
      "%d to %d samples. "
      "Epoch %d goes on from sample %d.",
      RankCount(former.trainer()), RankCount(config.trainer()),
      GlobalBatch(former), GlobalBatch(config), progress.epoch,
      progress.position);
}

std::string DescribeRun(const ExperimentConfig& config, Model& model,
                        const DataModule& data, int threads,
                        const std::filesystem::path& run_dir) {
  const DataSplits& splits = data.splits();
  return absl::StrFormat(
      "Run:   %s\n"
      "Model: %s, %d parameters, on %s with %d thread%s\n"
      "Data:  %s, %s training, %d validation and %d test samples%s",
      run_dir.empty() ? "fast_dev_run, which writes nothing" : run_dir.string(),
      OrThrow(SlotChoice(config.model()))->name(), CountParameters(model),
      DescribeDevice(model.device()), threads, threads == 1 ? "" : "s",
      OrThrow(SlotChoice(config.data()))->name(), DescribeTraining(splits),
      SizeOf(splits.val), SizeOf(splits.test), DescribeRanks(config));
}

std::string DescribeSummary(const RunSummary& summary, bool has_checkpoints,
                            const std::filesystem::path& run_dir) {
  if (summary.signal != 0) {
    std::string text = absl::StrFormat("Stopped by signal %d at step %d. ",
                                       summary.signal, summary.step);
    if (!has_checkpoints)
      return text + "Checkpoints are off: it cannot resume.";
    return text + "To go on, run it again with --run_dir=" + run_dir.string();
  }
  std::string text = absl::StrFormat(
      "Finished at step %d (%s), after %d epoch%s and %.1f s of training.",
      summary.step, summary.stop_reason, summary.epoch,
      summary.epoch == 1 ? "" : "s", summary.train_seconds);
  const std::int64_t result = summary.result_step.value_or(summary.step);
  absl::StrAppendFormat(&text, "\nThe result is step %d, the %s:", result,
                        result == summary.step ? "last" : "best checkpoint");
  for (const auto& metric : summary.metrics)
    text += "\n  " + FormatMetrics({metric});
  return text;
}

}  // namespace sconce::internal
