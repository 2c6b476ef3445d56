// Builds a run's data as its past requires, and refuses data that has changed.
// Errors are thrown as StatusError.

#ifndef SCONCE_TRAINER_LOAD_RUN_DATA_H_
#define SCONCE_TRAINER_LOAD_RUN_DATA_H_

#include <filesystem>
#include <optional>

#include "sconce/base/file_system.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/run/find_start.h"
#include "sconce/trainer/state/save_and_resume.h"

namespace sconce::internal {

// What the run in `run_dir` fitted and split, for it to go on with. `saved` is
// a checkpoint's fingerprint, which tells the format if the folder does not.
DataHistory HistoryOfRun(FileSystem& files,
                         const std::filesystem::path& run_dir,
                         const std::optional<DataFingerprint>& saved);

// That of the run's last checkpoint, which has hashed the furthest, or else of
// its last start.
std::optional<DataFingerprint> LastFingerprint(
    FileSystem& files, const std::filesystem::path& run_dir);

// Gives `run` its data, and all that it knows of that.
void LoadData(DataHistory history, RunState& run);

// The same for a run that goes on from `resume`, whose data must be the same.
void LoadSameData(const ResumePoint& resume, FileSystem& files,
                  Console& console, RunState& run);

// Refuses other data than the run had, without starting it.
void CheckDataOfRun(const ExperimentConfig& config, FileSystem& files,
                    const std::filesystem::path& run_dir, Console& console);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOAD_RUN_DATA_H_
