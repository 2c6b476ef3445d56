// This manages the folders named step_N in a store's folder.

#ifndef SCONCE_CHECKPOINT_STORE_STEP_FOLDERS_H_
#define SCONCE_CHECKPOINT_STORE_STEP_FOLDERS_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/retention.h"

namespace sconce {

class StepFolders {
 public:
  using Path = std::filesystem::path;

  // These are the scores of the checkpoints that were whole when they were last
  // examined.
  using KnownScores = std::map<std::int64_t, std::optional<double>>;

  StepFolders(FileSystem& files, Path folder)
      : files_(files), folder_(std::move(folder)) {}

  // Returns whether a store could take `name` for one of its own.
  static bool IsReservedName(std::string_view name);

  Path PathOf(std::int64_t step) const;

  // Returns the steps, newest first. A folder that does not exist has none.
  // Those in `known` are taken to be folders.
  absl::StatusOr<std::vector<std::int64_t>> Steps(
      const KnownScores& known = {}) const;
  absl::StatusOr<std::vector<Path>> SetAsideEarlier() const;

  // Calls `ReadCheckpointInfo` on a step's folder. One that holds another step
  // is damaged: under too high a name it would draw every resume back to
  // itself.
  absl::StatusOr<CheckpointInfo> ReadInfo(std::int64_t step) const;

  // Clears what earlier saves left, sets aside whatever has the step's name
  // and is no checkpoint, and writes.
  absl::Status Write(const Checkpoint& checkpoint,
                     const internal::StagedShards& shards) const;

  // Deletes what the policy does not keep, unless someone has put a file in it.
  // One that is visibly damaged or of a newer version is left alone, and takes
  // no whole one's place. Of many checkpoints, it examines only the newest and
  // those that `known` lacks.
  absl::Status Rotate(const RetentionPolicy& policy,
                      const RunPosition& position, KnownScores& known) const;

  // Renames `path` to damaged_step_N, and returns that.
  absl::StatusOr<Path> SetAside(const Path& path, std::int64_t step) const;

 private:
  absl::StatusOr<std::vector<std::string>> Names() const;
  absl::StatusOr<bool> HoldsOtherFiles(std::int64_t step) const;
  // Checks the manifest and the sizes of the files.
  absl::StatusOr<CheckpointInfo> Examine(std::int64_t step) const;

  FileSystem& files_;
  Path folder_;
};

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_STORE_STEP_FOLDERS_H_
