#ifndef SCONCE_TRAINER_RUN_FOLDER_H_
#define SCONCE_TRAINER_RUN_FOLDER_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/trainer/logging/file_names.h"

namespace sconce::internal {

// What a run's folder holds; docs/training.md describes each.
inline constexpr char kConfigName[] = "config.txtpb";
inline constexpr char kReportName[] = "report.html";
inline constexpr char kSummaryName[] = "summary.json";
inline constexpr char kWeightsName[] = "model.safetensors";
inline constexpr char kPreprocessingName[] = "preprocessing.safetensors";
inline constexpr char kSamplesName[] = "samples.safetensors";
inline constexpr char kCheckpointsName[] = "checkpoints";
inline constexpr char kNonModulesName[] = "non_modules";
inline constexpr char kModelFilesName[] = "model_files";
inline constexpr char kRateCurveName[] = "lr_find.csv";
inline constexpr char kProfileName[] = "profile.txt";
inline constexpr char kTraceName[] = "trace.json";
// In a folder of checkpoints behind a link, it holds the path of their run.
inline constexpr char kOwnerName[] = ".run";
// Marks a sweep's folder, which holds runs and is none.
inline constexpr char kSweepName[] = ".sweep";

// Whether `path` is a run's folder. One from a newer format is an error.
absl::StatusOr<bool> IsRunFolder(FileSystem& files,
                                 const std::filesystem::path& path);

// Makes ROOT/NAME-N, for an N above all that are there.
absl::StatusOr<std::filesystem::path> MakeNumberedFolder(
    FileSystem& files, const std::filesystem::path& root,
    const std::string& name);

// Held with flock by the process that runs in a folder.
inline constexpr char kLockName[] = "lock";
// A sweep's table of its runs.
inline constexpr char kRankingName[] = "ranking.txt";

// Fails if the file system of `folder` cannot rename a folder in it, as some
// mounts of object stores cannot. Every checkpoint is published that way.
absl::Status CheckRenamesFolders(FileSystem& files,
                                 const std::filesystem::path& folder);

// Refuses an `output` that is, or lies in, something that a run or a sweep
// writes.
absl::Status CheckSparesRunFiles(const std::filesystem::path& output);

// Refuses an `output` in the folder of any run but `own_run`.
absl::Status CheckSparesOtherRuns(const std::filesystem::path& output,
                                  const std::filesystem::path& own_run);

// A run's folder, which no other process or object can hold while this lives.
// The kernel drops the lock when the process ends, however it ends.
class RunFolder {
 public:
  // Null if no run was started at `path`, which is then left as it is.
  static absl::StatusOr<std::unique_ptr<RunFolder>> Reopen(
      FileSystem& files, const std::filesystem::path& path);

  // Makes `path` a run's folder. Refuses one with files that a run would
  // replace or, if it is to hold the checkpoints, that cannot rename folders.
  static absl::StatusOr<std::unique_ptr<RunFolder>> Start(
      FileSystem& files, const std::filesystem::path& path,
      bool holds_checkpoints = true);

  // Holds `path` for a sweep, and makes it if need be. Unless a sweep has
  // marked it, refuses one with files that a sweep would replace.
  static absl::StatusOr<std::unique_ptr<RunFolder>> OpenForSweep(
      FileSystem& files, const std::filesystem::path& path);

  ~RunFolder();

  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  // Marks a reopened run as one of this release's format.
  absl::Status UpgradeVersion(FileSystem& files) const;

  const std::filesystem::path& path() const { return path_; }

  // False on a file system without locks, such as some clusters have.
  bool locked() const { return locked_; }

 private:
  explicit RunFolder(std::filesystem::path path);

  absl::Status Lock();

  std::filesystem::path path_;
  int lock_file_ = -1;
  bool locked_ = false;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_FOLDER_H_
