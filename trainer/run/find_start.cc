#include "sconce/trainer/run/find_start.h"

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/context.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/store.h"
#include "sconce/config/diff.h"
#include "sconce/config/load.h"
#include "sconce/trainer/options/option_checks.h"
#include "sconce/trainer/options/plan.h"
#include "sconce/trainer/options/resolve.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/run/model_files.h"
#include "sconce/trainer/run/summary_file.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;

constexpr char kWeightsRemedy[] =
    "holds weights only, and resuming needs all state; to start a new run "
    "from them, use model.weights";

[[noreturn]] void Refuse(const Path& path, std::string_view cause) {
  throw StatusError(
      absl::FailedPreconditionError(absl::StrCat(path.string(), ": ", cause)));
}

void CheckSameRun(const ExperimentConfig& former,
                  const ExperimentConfig& config, std::int64_t step,
                  const Path& run_dir) {
  const auto breaking =
      BreakingChanges(former, config, step, Continuation::kResume);
  if (breaking.empty()) return;
  const bool can_branch =
      BreakingChanges(former, config, step, Continuation::kBranch).empty();
  Refuse(run_dir,
         absl::StrCat(
             "holds a run that cannot go on with ", FormatChanges(breaking),
             "\nGive it its own config.txtpb, or choose another --run_dir",
             can_branch ? ", where trainer.resume_from_checkpoint can take up "
                          "one of its checkpoints/."
                        : "."));
}

// `stored` is the config with which it ended.
bool IsOver(const RunSummary& summary, const TrainerConfig& stored,
            const TrainerConfig& config) {
  if (summary.signal != 0) return false;
  const Progress end = {.step = summary.step, .epoch = summary.epoch};
  const std::optional<double> seconds = MaxSeconds(config);
  const bool out_of_time = summary.stop_reason == "max_time" &&
                           seconds.has_value() && seconds <= MaxSeconds(stored);
  return !LimitReached(config, end).empty() ||
         (MinimaMet(config, end) &&
          (summary.stop_reason == "requested" || out_of_time));
}

ResumePoint Open(Checkpoint checkpoint, const Path& path,
                 Continuation continuation) {
  if (IsWeightsOnly(checkpoint)) Refuse(path, kWeightsRemedy);
  ResumePoint point = {.checkpoint = std::move(checkpoint),
                       .path = path,
                       .continuation = continuation};
  InContext(path.string(), [&] { point.former = ConfigIn(point.checkpoint); });
  return point;
}

Start NewestOf(const Path& run_dir, const ExperimentConfig& given,
               FileSystem& files, Console& console,
               const CheckpointReadOptions& options) {
  NewestCheckpoint newest = OrThrow(
      CheckpointStore(files, run_dir / kCheckpointsName).LoadNewest(options));
  for (const DamagedCheckpoint& damaged : newest.set_aside) {
    console.Warn(absl::StrCat(damaged.cause.message(), "; set aside as ",
                              damaged.path.string()));
  }
  if (!newest.checkpoint.has_value()) return {.config = given};
  ResumePoint point =
      Open(*std::move(newest.checkpoint), newest.path, Continuation::kResume);
  const ExperimentConfig config = WithValuesOfRun(given, &point.former);
  CheckSameRun(point.former, config, point.checkpoint.step, run_dir);

  if (!config.trainer().enable_checkpointing()) {
    Refuse(run_dir,
           "holds checkpoints, which trainer.enable_checkpointing=false would "
           "leave behind the run");
  }
  const std::string& asked = config.trainer().resume_from_checkpoint();
  std::error_code ignored;
  if (!asked.empty() &&
      asked != point.former.trainer().resume_from_checkpoint() &&
      !std::filesystem::equivalent(asked, point.path, ignored)) {
    Refuse(run_dir,
           "holds a run with checkpoints of its own; give "
           "trainer.resume_from_checkpoint a new --run_dir");
  }
  return {.config = config, .resume = std::move(point)};
}

Start BranchFrom(const Path& path, const ExperimentConfig& given,
                 FileSystem& files, const CheckpointReadOptions& options) {
  if (OrThrow(files.KindOf(path)) == FileKind::kFile) {
    Refuse(path,
           "is a file, and resuming needs a checkpoint's folder; to start a "
           "new run from weights, use model.weights");
  }
  if (OrThrow(IsRunFolder(files, path))) {
    Refuse(path,
           "is a run's folder; name one of its checkpoints/, or resume it "
           "with --run_dir");
  }
  ResumePoint point = Open(OrThrow(ReadCheckpoint(files, path, options)), path,
                           Continuation::kBranch);
  const ExperimentConfig config = WithValuesOfRun(given, &point.former);
  const auto breaking = BreakingChanges(
      point.former, config, point.checkpoint.step, Continuation::kBranch);
  if (!breaking.empty()) {
    Refuse(path,
           absl::StrCat("its state does not fit ", FormatChanges(breaking),
                        "; to take its weights alone, use model.weights"));
  }
  return {.config = config, .resume = std::move(point)};
}

// A summary of format version 1 has the last step's figures beside the test's.
RunSummary MigratedSummary(RunSummary summary, FileSystem& files,
                           const Path& run_dir) {
  if (summary.result_step.has_value()) return summary;
  summary.result_step = summary.tested_step.value_or(summary.step);
  if (summary.result_step == summary.step) return summary;
  std::erase_if(summary.metrics, [](const auto& metric) {
    return !metric.first.starts_with("test/");
  });
  const Path path = CheckpointStore(files, run_dir / kCheckpointsName)
                        .PathOf(*summary.result_step);
  if (const auto result =
          ReadCheckpoint(files, path, {.parts = {kTrainerPart}});
      result.ok())
    summary.metrics.merge(MetricsIn(*result));
  return summary;
}

Start FindStartIn(const Path& run_dir, const ExperimentConfig& given,
                  FileSystem& files, Console& console,
                  const CheckpointReadOptions& options) {
  const auto summary = ReadSummary(files, run_dir / kSummaryName);
  const std::optional<ExperimentConfig> stored = StoredConfig(files, run_dir);
  const ExperimentConfig config =
      stored.has_value() ? WithValuesOfRun(given, &*stored) : given;
  const bool is_over = stored.has_value() && summary.ok() &&
                       IsOver(*summary, stored->trainer(), config.trainer());
  const auto finished = [&] {
    return Start{.config = config,
                 .finished = MigratedSummary(*summary, files, run_dir)};
  };
  if (stored.has_value()) {
    CheckSameRun(*stored, config, is_over ? summary->step : 0, run_dir);
    // Data that has moved takes a start, which stores its new place.
    if (is_over && DiffConfigs(stored->data(), config.data()).empty())
      return finished();
  }
  Start start = NewestOf(run_dir, config, files, console, options);
  if (start.resume.has_value()) {
    if (absl::IsDataLoss(summary.status())) {
      console.Warn(absl::StrCat(summary.status().message(),
                                "; it will be written again"));
    }
    return start;
  }
  if (is_over) return finished();
  // Starting again must not replace a run that had finished.
  if (!absl::IsNotFound(summary.status())) {
    OrThrow(summary.status());
    if (summary->signal == 0 && summary->step > 0) {
      Refuse(run_dir,
             "holds a finished run with no checkpoint to go on from; start a "
             "new one from its model.safetensors with model.weights");
    }
  }
  console.Say("The run has no checkpoint, so it starts again.");
  return start;
}

}  // namespace

Start FindStart(const ExperimentConfig& config, const RunFolder* folder,
                FileSystem& files, Console& console,
                const CheckpointReadOptions& options) {
  Start start = folder != nullptr ? FindStartIn(folder->path(), config, files,
                                                console, options)
                                  : Start{.config = config};
  if (start.finished.has_value() || start.resume.has_value()) {
    CheckModelFiles(files, folder->path(), start.config);
    return start;
  }
  const std::string& branch = config.trainer().resume_from_checkpoint();
  if (branch.empty()) return {.config = WithValuesOfRun(start.config, nullptr)};
  InContext("trainer.resume_from_checkpoint",
            [&] { start = BranchFrom(branch, start.config, files, options); });
  return start;
}

std::optional<ExperimentConfig> StoredConfig(FileSystem& files,
                                             const Path& run_dir) {
  const Path path = run_dir / kConfigName;
  if (OrThrow(files.KindOf(path)) == FileKind::kMissing) return std::nullopt;
  ExperimentConfig config;
  OrThrow(LoadConfig({.files = {path}}, &config));
  return Migrated(std::move(config));
}

}  // namespace sconce::internal
