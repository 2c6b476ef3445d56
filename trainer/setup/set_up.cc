#include "sconce/trainer/setup/set_up.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/checkpoint_info.h"
#include "sconce/checkpoint/run_result.h"
#include "sconce/config/diff.h"
#include "sconce/trainer/data/split_mix.h"
#include "sconce/trainer/device/devices.h"
#include "sconce/trainer/distributed/join_ranks.h"
#include "sconce/trainer/load/published.h"
#include "sconce/trainer/load/run_data.h"
#include "sconce/trainer/logging/announcements.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/options/resolve.h"
#include "sconce/trainer/options/resume_rules.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/run/find_start.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/rank_states.h"
#include "sconce/trainer/run/storage.h"
#include "sconce/trainer/setup/agreement.h"
#include "sconce/trainer/state/components.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {
namespace {

void Refuse(bool condition, std::string_view cause) {
  if (condition) throw StatusError(absl::InvalidArgumentError(cause));
}

// Rank 0 locks the run's folder, if there is one, and reads it.
Start OpenRun(const ExperimentConfig& config,
              const std::filesystem::path& run_dir, bool is_sharded,
              RunOutputs& outputs) {
  if (config.trainer().fast_dev_run() == 0 && !run_dir.empty()) {
    outputs.dir = run_dir;
    outputs.files.HoldsCheckpoints(run_dir / kCheckpointsName);
    outputs.folder = OrThrow(RunFolder::Reopen(outputs.files, run_dir));
    CheckCheckpointsLink(run_dir);
    CheckOwnsCheckpoints(outputs.files, run_dir);
  }
  Start start =
      FindStart(config, outputs.folder.get(), outputs.files, outputs.console,
                is_sharded ? CheckpointReadOptions{.only_verify = IsLargePart}
                           : CheckpointReadOptions());
  if (start.finished.has_value())
    CheckDataOfRun(start.config, outputs.files, run_dir, outputs.console);
  start.config = WithResolvedModel(start.config);
  return start;
}

void TakeNewFolder(const ExperimentConfig& config, RunOutputs& outputs) {
  const TrainerConfig& trainer = config.trainer();
  if (outputs.dir.empty()) {
    outputs.dir = OrThrow(MakeNumberedFolder(
        outputs.files, trainer.default_root_dir(), config.name()));
    outputs.files.HoldsCheckpoints(outputs.dir / kCheckpointsName);
  }
  const bool holds_checkpoints = trainer.enable_checkpointing() &&
                                 trainer.weights_save_path().empty() &&
                                 !outputs.files.has_storage_plugin();
  outputs.folder =
      OrThrow(RunFolder::Start(outputs.files, outputs.dir, holds_checkpoints));
}

void ShareFolder(Strategy& strategy, RunOutputs& outputs) {
  outputs.dir = strategy.Broadcast(outputs.dir);
  if (!strategy.is_rank_zero() && !outputs.dir.empty())
    outputs.files.HoldsCheckpoints(outputs.dir / kCheckpointsName);
}

// A rank without a saved state of its own would draw what rank 0 does. So would
// a GPU that takes over from the CPU, which would also repeat the draws of step
// 0.
void SeedWhatHasNoState(const BuiltRun& built, const Start& start,
                        bool has_own_state) {
  const Components& run = *built.components;
  const std::uint64_t seed =
      SplitMix(run.config.seed(), built.state.progress.step,
               run.strategy->rank())
          .Below(std::numeric_limits<std::uint64_t>::max());
  if (!has_own_state) at::manual_seed(seed);
  if (!start.resume.has_value() || run.model->device().is_cpu() ||
      start.resume->checkpoint.parts.contains(kDeviceRandomPart))
    return;
  at::Generator generator =
      at::globalContext().defaultGenerator(run.model->device());
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(seed);
}

void AnnounceResuming(const ResumePoint& resume, const BuiltRun& built,
                      Console& console) {
  const ExperimentConfig& config = built.components->config;
  const Progress& progress = built.state.progress;
  console.Say(absl::StrCat("Resuming at step ", progress.step, " from ",
                           resume.path.string()));
  for (const ConfigChange& change : DiffConfigs(resume.former, config))
    console.Say("  changed " + FormatChanges({change}));
  if (RankCount(resume.former.trainer()) != RankCount(config.trainer()))
    console.Say(DescribeChangeOfRanks(resume.former, config, progress));
}

ResumedSaves SavesUpTo(const Checkpoint& last, RunOutputs& outputs) {
  ResumedSaves saves = {{last.step, last.score},
                        last.result_step.value_or(last.step)};
  if (last.result_step.has_value()) return saves;
  // Format version 1 does not name its result.
  const auto note_step = [&](const std::filesystem::path& path) {
    const absl::StatusOr<CheckpointInfo> info =
        ReadCheckpointInfo(outputs.files, path);
    if (info.ok()) saves.result_step = info->step;
    return info.status();
  };
  ReadRunWeights(outputs.files, outputs.dir, RunWeights::kResult, note_step)
      .IgnoreError();
  return saves;
}

void Prepare(const ExperimentConfig& checked, const RunOptions& options,
             bool own_loop, PreparedRun& run) {
  Strategy& strategy = *run.strategy;
  RunOutputs& outputs = run.outputs;
  const ExperimentConfig config = AgreeOnConfig(checked, strategy);
  WarnOfOtherFolders(options.run_dir, strategy, outputs.console);
  Start start =
      strategy.is_rank_zero()
          ? OpenRun(config, options.run_dir, strategy.is_sharded(), outputs)
          : Start{.config = config};
  ShareFolder(strategy, outputs);
  BroadcastStart(start, strategy);
  run.finished = start.finished;
  if (run.finished.has_value()) return;

  const bool has_own_state = start.resume.has_value()
                                 ? TakeUpRankState(strategy, *start.resume)
                                 : strategy.is_rank_zero();
  {
    // cuDNN keeps the kernels that it chooses for the trial batch. The learning
    // rate finder meets NaN on purpose.
    TrainerConfig in_trials = config.trainer();
    in_trials.clear_detect_anomaly();
    const ScopedSwitches switches(in_trials);
    run.built = BuildRun(start, options, own_loop, run.strategy, outputs);
  }
  run.model = run.built.components->model;
  SeedWhatHasNoState(run.built, start, has_own_state);
  run.random_states = RandomStates();
  if (strategy.is_rank_zero() && !outputs.writes() &&
      config.trainer().fast_dev_run() == 0)
    TakeNewFolder(config, outputs);
  ShareFolder(strategy, outputs);
  if (!start.resume.has_value()) return;
  AnnounceResuming(*start.resume, run.built, outputs.console);
  if (!start.resume->is_branch() && outputs.writes())
    run.resumed = SavesUpTo(start.resume->checkpoint, outputs);
}

}  // namespace

std::unique_ptr<PreparedRun> SetUpRun(ExperimentConfig config,
                                      const RunOptions& options,
                                      bool own_loop) {
  Refuse(options.files == nullptr, "the file system is null");
  const ExperimentConfig checked = Checked(std::move(config));
  Refuse(checked.has_sweep(),
         "sweep: a Trainer takes one run; use train, or ExpandSweep");
  Refuse(std::ranges::count(options.callbacks, nullptr) > 0,
         "a callback is null");
  const std::shared_ptr<Strategy> strategy = JoinRanks(checked.trainer());
  std::unique_ptr<PreparedRun> run;
  const absl::Status status = CatchAsStatus([&] {
    run = absl::WrapUnique(new PreparedRun{
        .strategy = strategy,
        .outputs = {.files = RunFiles(*options.files, checked.trainer()),
                    .console = Console(strategy->is_rank_zero() ? options.out
                                                                : nullptr)},
        .interrupts = options.interrupts});
    Prepare(checked, options, own_loop, *run);
  });
  if (!status.ok()) OrThrow(strategy->Fail(status));
  return run;
}

}  // namespace sconce::internal
