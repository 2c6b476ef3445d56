// Finds where a run stands when it is started. Errors are thrown as
// StatusError.

#ifndef SCONCE_TRAINER_RUN_FIND_START_H_
#define SCONCE_TRAINER_RUN_FIND_START_H_

#include <filesystem>
#include <optional>

#include "sconce/base/file_system.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/options/resume_rules.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run_summary.h"

namespace sconce::internal {

// A checkpoint to go on from.
struct ResumePoint {
  Checkpoint checkpoint;
  std::filesystem::path path;
  Continuation continuation = Continuation::kResume;
  // The config of the run that saved it.
  ExperimentConfig former;

  bool is_branch() const { return continuation == Continuation::kBranch; }
};

// If it has not finished and has nothing to resume, the run starts at step 0.
struct Start {
  // It has the values that the run keeps from start to start.
  ExperimentConfig config;
  std::optional<RunSummary> finished;
  std::optional<ResumePoint> resume;
};

// `folder` is null for a new run. Refuses a config that the run cannot go on
// with. Its only change on disk is to set damaged checkpoints aside.
Start FindStart(const ExperimentConfig& config, const RunFolder* folder,
                FileSystem& files, Console& console,
                const CheckpointReadOptions& options = {});

// Returns the config in a run's folder, or nothing if it has none yet.
std::optional<ExperimentConfig> StoredConfig(
    FileSystem& files, const std::filesystem::path& run_dir);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_FIND_START_H_
