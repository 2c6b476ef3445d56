// Builds a run's data as its past requires, and refuses data that has changed.
// Errors are thrown as StatusError.

#ifndef SCONCE_TRAINER_LOAD_RUN_DATA_H_
#define SCONCE_TRAINER_LOAD_RUN_DATA_H_

#include <filesystem>
#include <memory>
#include <optional>

#include "sconce/base/file_system.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/files/fingerprint.h"
#include "sconce/trainer/data/fitted_data.h"
#include "sconce/trainer/data/split_plan.h"
#include "sconce/trainer/distributed/strategy.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/run/find_start.h"

namespace sconce::internal {

// Returns what the run in `run_dir` fitted and split, for it to go on with.
// `saved` is a checkpoint's fingerprint, which tells the format if the folder
// does not.
DataHistory HistoryOfRun(FileSystem& files,
                         const std::filesystem::path& run_dir,
                         const std::optional<DataFingerprint>& saved);

// Returns that of the run's last checkpoint, which has hashed the furthest, or
// else of its last start.
std::optional<DataFingerprint> LastFingerprint(
    FileSystem& files, const std::filesystem::path& run_dir);

// A run's data, with all that the run knows of it.
struct LoadedData {
  std::shared_ptr<DataModule> module;
  std::shared_ptr<const FittedData> fitted;
  std::shared_ptr<const SplitRecord> split;
  DataFingerprint fingerprint;
};

LoadedData LoadData(const ExperimentConfig& config, DataHistory history);

// Does the same for a run that goes on from `resume`, whose data must be the
// same. Every rank must call it.
LoadedData LoadSameData(const ExperimentConfig& config,
                        const ResumePoint& resume, Strategy& strategy,
                        FileSystem& files, Console& console);

// Throws unless every rank has loaded the same.
void CheckRanksHaveOneData(const ExperimentConfig& config,
                           const DataFingerprint& data, Strategy& strategy);

// Refuses other data than the run had, without starting it.
void CheckDataOfRun(const ExperimentConfig& config, FileSystem& files,
                    const std::filesystem::path& run_dir, Console& console);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOAD_RUN_DATA_H_
