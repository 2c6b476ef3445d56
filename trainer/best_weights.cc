#include "sconce/trainer/best_weights.h"

#include <memory>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/trainer/distributed/data_parallel.h"
#include "sconce/trainer/distributed/messages.h"
#include "sconce/trainer/evaluation.h"
#include "sconce/trainer/random_state.h"
#include "sconce/trainer/run/saved_model.h"

namespace sconce::internal {
namespace {

struct Candidate {
  std::shared_ptr<Model> model;
  std::int64_t step = 0;
  // Empty for the run's own model.
  std::string path;
  Checkpoint checkpoint;
};

Candidate Restore(RunState& run, FileSystem& files, const std::string& path,
                  const Checkpoint& checkpoint) {
  Candidate best = {RestoreModel(run.config, run.data->spec(), checkpoint,
                                 files, RunDirOf(path)),
                    checkpoint.step, path, checkpoint};
  ReplayData(checkpoint, *run.data);
  return best;
}

void ShareBest(RunState& run, FileSystem& files, Candidate& best) {
  best.path = run.ranks->Broadcast(best.path);
  if (best.path.empty()) return;
  ShareCheckpoint(*run.ranks, best.checkpoint);
  if (!run.ranks->leads())
    best = Restore(run, files, best.path, best.checkpoint);
  ShareWeights(*run.ranks, *best.model);
}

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
    const absl::Status loaded = CatchAsStatus(
        [&] { best = Restore(run, files, path, ReadModelParts(files, path)); });
    if (loaded.ok()) return best;
    pass_over(loaded);
  }
  return {.model = run.model, .step = run.progress.step};
}

}  // namespace

TensorDict TestBestWeights(RunState& run, const CheckpointStore& store,
                           FileSystem& files, Console& console,
                           RunSummary& summary) {
  Phase phase = TestPhase(*run.data, run.config);
  phase.ranks = run.ranks.get();
  if (phase.count == 0) return {};
  Candidate best = {.model = run.model, .step = run.progress.step};
  if (run.config.trainer().enable_checkpointing()) {
    const KeepRandomState keep_random_state;
    if (Leads(run.ranks.get())) best = LoadBest(run, store, files, console);
    if (run.ranks != nullptr) ShareBest(run, files, best);
    best.checkpoint = {};
  }
  summary.tested_step = best.step;
  Evaluated evaluated =
      Evaluate(*best.model, phase, run.config, run.data->spec());
  summary.metrics.merge(evaluated.metrics);
  return evaluated.tensors;
}

}  // namespace sconce::internal
