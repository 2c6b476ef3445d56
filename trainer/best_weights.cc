#include "sconce/trainer/best_weights.h"

#include <memory>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/trainer/evaluation.h"
#include "sconce/trainer/random_state.h"
#include "sconce/trainer/run/saved_model.h"

namespace sconce::internal {
namespace {

struct Candidate {
  std::shared_ptr<Model> model;
  std::int64_t step = 0;
};

Candidate LoadBest(RunState& run, const CheckpointStore& store,
                   FileSystem& files, Console& console) {
  const auto pass_over = [&](const absl::Status& cause) {
    console.Warn(absl::StrCat("not testing a checkpoint: ", cause.message()));
  };
  const RankedCheckpoints ranked = OrThrow(store.Best());
  for (const DamagedCheckpoint& damaged : ranked.damaged) {
    pass_over(damaged.cause);
  }
  for (const std::filesystem::path& path : ranked.paths) {
    if (path == store.PathOf(run.progress.step)) break;
    Candidate best;
    const absl::Status loaded = CatchAsStatus([&] {
      const Checkpoint checkpoint = ReadModelParts(files, path);
      best = {RestoreModel(run.config, run.data->spec(), checkpoint, files,
                           RunDirOf(path)),
              checkpoint.step};
      ReplayData(checkpoint, *run.data);
    });
    if (loaded.ok()) return best;
    pass_over(loaded);
  }
  return {run.model, run.progress.step};
}

}  // namespace

TensorDict TestBestWeights(RunState& run, const CheckpointStore& store,
                           FileSystem& files, Console& console,
                           RunSummary& summary) {
  const Phase phase = TestPhase(*run.data, run.config);
  if (phase.count == 0) return {};
  Candidate best = {run.model, run.progress.step};
  if (run.config.trainer().enable_checkpointing()) {
    const KeepRandomState keep_random_state;
    best = LoadBest(run, store, files, console);
  }
  summary.tested_step = best.step;
  Evaluated evaluated =
      Evaluate(*best.model, phase, run.config, run.data->spec());
  summary.metrics.merge(evaluated.metrics);
  return evaluated.tensors;
}

}  // namespace sconce::internal
