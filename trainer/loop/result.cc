#include "sconce/trainer/loop/result.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/file_system.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/store.h"
#include "sconce/modules/data_spec.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/distributed/model_shards.h"
#include "sconce/trainer/distributed/strategy.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/load/saved_model.h"
#include "sconce/trainer/logging/announcements.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/report/worst_samples.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/outputs.h"
#include "sconce/trainer/run/summary_file.h"
#include "sconce/trainer/run/weights_file.h"
#include "sconce/trainer/state/components.h"
#include "sconce/trainer/state/loop_state.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;

struct RunResult {
  // It has the result's step, and its weights as the part "model".
  Checkpoint checkpoint;
  // These are what its step logged.
  Metrics metrics;
  // It is null unless it was asked for.
  std::shared_ptr<Model> model;
  // It is empty if the result is the last step.
  Path path;
};

RunResult Open(const Components& run, FileSystem& files, const Path& path,
               Checkpoint checkpoint, bool needs_model) {
  RunResult result = {.metrics = MetricsIn(checkpoint), .path = path};
  if (needs_model) {
    result.model = RestoreModel(run.config, run.data->module().spec(),
                                checkpoint, files, RunDirOf(path));
    ReplayData(checkpoint, run.data->module());
  }
  result.checkpoint = std::move(checkpoint);
  return result;
}

// Returns the saver's result. If that does not load, it is the best checkpoint
// that does, or else nothing, as it is for the last step. Under fsdp, where
// rank 0 cannot load it alone, it has only its path.
std::optional<RunResult> FirstThatLoads(PreparedRun& prepared,
                                        const Saver& saver, bool needs_model) {
  const CheckpointStore& store = saver.store();
  FileSystem& files = prepared.outputs.files;
  const Path last = store.PathOf(prepared.built.state.progress.step);
  std::vector<Path> paths = {store.PathOf(saver.result_step())};
  for (std::size_t i = 0; i < paths.size() && paths[i] != last; ++i) {
    RunResult result;
    const absl::Status loaded = CatchAsStatus([&] {
      if (prepared.strategy->is_sharded()) {
        OrThrow(VerifyCheckpoint(files, result.path = paths[i]));
        return;
      }
      result = Open(*prepared.built.components, files, paths[i],
                    ReadModelParts(files, paths[i]), needs_model);
    });
    if (loaded.ok()) return result;
    prepared.outputs.console.Warn(absl::StrCat(
        "a checkpoint cannot be the run's result: ", loaded.message()));
    if (i > 0) continue;
    for (const Path& path : OrThrow(store.Best()).paths) {
      if (path != paths.front()) paths.push_back(path);
    }
  }
  return std::nullopt;
}

RunResult LastStep(const Components& run, const LoopState& state) {
  return {.checkpoint = CaptureModel(*run.model, state.progress),
          .metrics = state.latest.OfStep(state.progress.step),
          .model = run.model};
}

// With `needs_model`, every rank gets rank 0's result as a model.
RunResult LoadResult(PreparedRun& prepared,
                     const std::optional<RunResult>& earlier,
                     bool needs_model) {
  const Components& run = *prepared.built.components;
  Strategy& strategy = *run.strategy;
  RunResult result =
      earlier.has_value() ? *earlier : LastStep(run, prepared.built.state);
  const Path path = needs_model ? strategy.Broadcast(result.path) : "";
  if (path.empty()) return result;
  Checkpoint shared = earlier.has_value() ? result.checkpoint : Checkpoint();
  strategy.BroadcastCheckpoint(shared);
  if (!earlier.has_value())
    result =
        Open(run, prepared.outputs.files, path, std::move(shared), needs_model);
  strategy.BroadcastWeights(*result.model);
  return result;
}

// Every rank gets its shard of the result. Call it within WithPaging.
RunResult LoadShardedResult(PreparedRun& prepared,
                            const std::optional<RunResult>& earlier,
                            bool needs_model) {
  const Components& run = *prepared.built.components;
  FileSystem& files = prepared.outputs.files;
  const Path path =
      run.strategy->Broadcast(earlier.has_value() ? earlier->path : "");
  if (path.empty()) {
    RunResult last = LastStep(run, prepared.built.state);
    ModelShards::Of(*run.model)
        ->MakeWhole(last.checkpoint.parts.at(kModelPart));
    return last;
  }
  RunResult result =
      Open(run, files, path, ReadModelParts(files, path), needs_model);
  if (needs_model) run.strategy->Shard(*result.model);
  return result;
}

// Returns the result without its weights, which it writes, and their checksum.
std::pair<RunResult, std::uint32_t> WriteResult(PreparedRun& prepared,
                                                const Saver& saver,
                                                bool needs_model) {
  const KeepRandomState keep_random_state;
  Strategy& strategy = *prepared.strategy;
  RunOutputs& outputs = prepared.outputs;
  const std::optional<RunResult> earlier =
      outputs.writes() ? FirstThatLoads(prepared, saver, needs_model)
                       : std::nullopt;
  const bool helps = strategy.is_sharded() && strategy.Any(outputs.writes());
  RunResult result;
  std::uint32_t checksum = 0;
  strategy.WithPaging([&] {
    result = (strategy.is_sharded() ? LoadShardedResult : LoadResult)(
        prepared, earlier, needs_model);
    const TensorFile weights =
        std::exchange(result.checkpoint.parts, {}).at(kModelPart);
    if (outputs.writes()) {
      checksum = WriteRunWeights(outputs.files, outputs.dir, weights);
    } else if (helps) {
      HelpWrite(weights);
    }
  });
  return {std::move(result), checksum};
}

// Adds its test metrics, and any validation metrics that it lacks. Returns
// whether there was a test.
bool EvaluateResult(const Components& run, Recorder& recorder,
                    RunResult& result) {
  const DataSpec& spec = run.data->module().spec();
  const Phase test = TestPhase(run.data->module(), run.config);
  const auto evaluate = [&](Phase phase, const char* split, bool lists_worst) {
    phase.strategy = run.strategy.get();
    if (phase.count == 0) return Metrics();
    WorstSamples worst(spec);
    if (lists_worst)
      phase.observe = std::bind_front(&WorstSamples::Add, &worst);
    Evaluated evaluated = Evaluate(*result.model, phase, run.config, spec);
    recorder.NoteTensors(split, evaluated.tensors);
    if (lists_worst) recorder.NoteWorst(split, worst, *phase.dataset);
    return std::move(evaluated.metrics);
  };
  // Until now, the report has had the last step's confusion matrix.
  const bool is_earlier = !result.path.empty();
  const bool lists_val = test.count == 0 && WorstSamples::CanRank(spec);
  if (is_earlier || lists_val) {
    Metrics metrics = evaluate(ValidationPhase(run.data->module(), run.config),
                               "val", lists_val);
    if (is_earlier) result.metrics.merge(metrics);
  }
  result.metrics.merge(evaluate(test, "test", /*lists_worst=*/true));
  return test.count > 0;
}

}  // namespace

RunSummary FinishRun(PreparedRun& prepared, const Saver& saver,
                     Recorder& recorder, int signal) {
  const Components& run = *prepared.built.components;
  const LoopState& state = prepared.built.state;
  RunOutputs& outputs = prepared.outputs;
  OrThrow(recorder.Sync());
  auto [result, checksum] =
      WriteResult(prepared, saver, /*needs_model=*/signal == 0);
  RunSummary summary = {
      .step = state.progress.step,
      .epoch = state.progress.epoch,
      .stop_reason = std::string(
          signal != 0 ? "signal" : state.StopReason(run.config.trainer())),
      .signal = signal,
      .train_seconds = state.train_seconds,
      .result_step = result.checkpoint.step};
  if (signal == 0) {
    if (EvaluateResult(run, recorder, result))
      summary.tested_step = summary.result_step;
    prepared.model = result.model;
  }
  summary.metrics = std::move(result.metrics);
  recorder.Finish(summary);
  if (outputs.writes())
    OrThrow(WriteSummary(outputs.files, outputs.dir / kSummaryName, summary,
                         checksum));
  // No rank reports success before rank 0 has written everything.
  run.strategy->Any(false);
  outputs.console.Say(DescribeSummary(
      summary, run.config.trainer().enable_checkpointing(), outputs.dir));
  return summary;
}

}  // namespace sconce::internal
