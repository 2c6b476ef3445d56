#include "sconce/trainer/loop/start.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/safetensors.h"
#include "sconce/config/print.h"
#include "sconce/modules/adapters/frozen_base.h"
#include "sconce/modules/weights.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/load/trained_model.h"
#include "sconce/trainer/logging/announcements.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/logging/file_names.h"
#include "sconce/trainer/logging/model_summary.h"
#include "sconce/trainer/run/fitted_file.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/model_files.h"
#include "sconce/trainer/run/non_modules.h"
#include "sconce/trainer/run/outputs.h"
#include "sconce/trainer/run/samples_file.h"
#include "sconce/trainer/run/storage.h"
#include "sconce/trainer/run/weights_file.h"
#include "sconce/trainer/setup/build_run.h"
#include "sconce/trainer/state/components.h"
#include "sconce/trainer/state/loop_state.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {
namespace {

int ChooseThreads(const TrainerConfig& config, LoopState& state,
                  Console& console) {
  const int threads = config.has_threads()
                          ? config.threads()
                          : std::min(state.threads, at::get_num_threads());
  if (state.progress.step == 0) state.threads = threads;
  if (threads != state.threads) {
    console.Warn(absl::StrCat(
        "the thread count was ", state.threads, " and is now ", threads,
        ", so rounding will differ from an unbroken run's"));
  }
  return threads;
}

void KeepBaseFromRun(const Components& run, RunOutputs& outputs) {
  const std::string base = FrozenBaseSource(*run.model);
  Strategy& strategy = *run.strategy;
  const bool keeps = outputs.writes() &&
                     (!RunThatWrote(base).empty() || base.ends_with(kKeptBase));
  if (!(strategy.is_sharded() ? strategy.Any(keeps) : keeps)) return;
  strategy.WithPaging([&] {
    const TensorFile weights = OrThrow(ReadNamedWeights(base));
    if (!keeps) {
      HelpWrite(weights);
      return;
    }
    const std::filesystem::path copy = outputs.dir / kKeptBase;
    OrThrow(MakeFolders(outputs.files, copy.parent_path()));
    OrThrow(WriteFileAtomically(outputs.files, copy, [&](WritableFile& to) {
      return WriteSafetensors(weights, to);
    }));
  });
}

void WriteFirstFiles(const BuiltRun& built, bool is_resumed,
                     RunOutputs& outputs) {
  const Components& run = *built.components;
  RunFiles& files = outputs.files;
  const std::filesystem::path& dir = outputs.dir;
  outputs.console.OpenLog(dir / kLogName);
  if (!outputs.folder->locked()) {
    outputs.console.Warn(
        "this file system has no locks, so nothing keeps a second process out "
        "of the run's folder");
  }
  // From here until it is written again, the run is unfinished.
  OrThrow(files.Remove(dir / kSummaryName));
  RetireRunWeights(files, dir, outputs.console);
  OrThrow(outputs.folder->UpgradeVersion(files));
  outputs.WriteFile(kConfigName, PrintConfig(built.notes.stored_config));
  LinkCheckpoints(files, dir, run.config.trainer());
  if (!is_resumed) {
    SaveNonModules(files, dir / kNonModulesName, *run.model);
    SaveModelFiles(files, dir, run.config, built.notes.former_run);
  }
  WriteFittedData(files, dir, run.data->fitted());
  WriteSamples(files, dir, run.data->samples());
  if (!built.notes.lr_curve.empty())
    outputs.WriteFile(kRateCurveName, built.notes.lr_curve);
  run.data->StartHashing();
}

}  // namespace

int StartRun(PreparedRun& prepared) {
  const Components& run = *prepared.built.components;
  const TrainerConfig& config = run.config.trainer();
  RunOutputs& outputs = prepared.outputs;
  Console& console = outputs.console;
  const int threads = ChooseThreads(config, prepared.built.state, console);
  prepared.random_states.Restore();
  if (outputs.writes())
    WriteFirstFiles(prepared.built, prepared.resumed.has_value(), outputs);
  if (!run.strategy->Any(prepared.resumed.has_value()))
    KeepBaseFromRun(run, outputs);
  console.Say(DescribeRun(run.config, *run.model, run.data->module(), threads,
                          outputs.dir));
  if (config.enable_model_summary())
    console.Say(FormatModelSummary(prepared.built.notes.model_summary));
  if (config.enable_checkpointing() &&
      ValidatesOnAHandful(run.data->module(), run.config)) {
    console.Say(
        "There are too few validation samples to choose a checkpoint by, so "
        "the result will be the last step; checkpoint.min_val_samples sets how "
        "many it takes.");
  }
  return threads;
}

}  // namespace sconce::internal
