#include "sconce/trainer/loop/result.h"

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/distributed/data_parallel.h"
#include "sconce/trainer/distributed/messages.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/report/worst_samples.h"
#include "sconce/trainer/load/saved_model.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;

RunResult Open(RunState& run, FileSystem& files, const Path& path,
               Checkpoint checkpoint, bool needs_model) {
  RunResult result = {.metrics = MetricsIn(checkpoint), .path = path};
  if (needs_model) {
    result.model = RestoreModel(run.config, run.data->spec(), checkpoint, files,
                                RunDirOf(path));
    ReplayData(checkpoint, *run.data);
  }
  result.checkpoint = std::move(checkpoint);
  return result;
}

RunResult LastStep(RunState& run) {
  return {.checkpoint = CaptureModel(*run.model, run.progress),
          .metrics =
              MetricsOfStep(run.latest, run.progress.step, run.validated_step),
          .model = run.model};
}

RunResult FirstThatLoads(RunState& run, std::int64_t step, bool needs_model,
                         const CheckpointStore& store, FileSystem& files,
                         Console& console) {
  std::vector<Path> paths = {store.PathOf(step)};
  for (std::size_t i = 0;
       i < paths.size() && paths[i] != store.PathOf(run.progress.step); ++i) {
    RunResult result;
    const absl::Status loaded = CatchAsStatus([&] {
      result = Open(run, files, paths[i], ReadModelParts(files, paths[i]),
                    needs_model);
    });
    if (loaded.ok()) return result;
    console.Warn(absl::StrCat("a checkpoint cannot be the run's result: ",
                              loaded.message()));
    if (i > 0) continue;
    for (const Path& path : OrThrow(store.Best()).paths) {
      if (path != paths.front()) paths.push_back(path);
    }
  }
  return LastStep(run);
}

}  // namespace

RunResult LoadResult(RunState& run, std::int64_t step, bool needs_model,
                     const CheckpointStore& store, FileSystem& files,
                     Console& console) {
  const KeepRandomState keep_random_state;
  const bool leads = Leads(run.ranks.get());
  RunResult result =
      leads ? FirstThatLoads(run, step, needs_model, store, files, console)
            : LastStep(run);
  if (run.ranks == nullptr || !needs_model) return result;
  const Path path = run.ranks->Broadcast(result.path);
  if (path.empty()) return result;
  Checkpoint shared = leads ? result.checkpoint : Checkpoint();
  ShareCheckpoint(*run.ranks, shared);
  if (!leads) result = Open(run, files, path, std::move(shared), needs_model);
  ShareWeights(*run.ranks, *result.model);
  return result;
}

bool EvaluateResult(RunState& run, Recorder& recorder, RunResult& result) {
  const DataSpec& spec = run.data->spec();
  const Phase test = TestPhase(*run.data, run.config);
  const auto evaluate = [&](Phase phase, const char* split, bool lists_worst) {
    phase.ranks = run.ranks.get();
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
    Metrics metrics =
        evaluate(ValidationPhase(*run.data, run.config), "val", lists_val);
    if (is_earlier) result.metrics.merge(metrics);
  }
  result.metrics.merge(evaluate(test, "test", /*lists_worst=*/true));
  return test.count > 0;
}

}  // namespace sconce::internal
