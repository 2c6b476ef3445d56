// Where a run's checkpoints are kept. Errors are thrown as StatusError.

#ifndef SCONCE_TRAINER_RUN_STORAGE_H_
#define SCONCE_TRAINER_RUN_STORAGE_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "sconce/base/file_system.h"
#include "sconce/trainer/plugin.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

// Sends the operations on checkpoints to the config's storage plugin, if it has
// one, and all others to `usual`.
class RunFiles : public FileSystem {
 public:
  RunFiles(FileSystem& usual, const TrainerConfig& config);

  // Makes `folder` one of checkpoints. Call it before other threads use this.
  void HoldsCheckpoints(const Path& folder);

  bool has_storage_plugin() const { return storage_ != nullptr; }

  absl::StatusOr<FileKind> KindOf(const Path& path) override {
    return For(path).KindOf(path);
  }
  absl::StatusOr<std::vector<std::string>> List(const Path& folder) override {
    return For(folder).List(folder);
  }
  absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForReading(
      const Path& path) override {
    return For(path).OpenForReading(path);
  }
  absl::StatusOr<std::unique_ptr<WritableFile>> Create(
      const Path& path) override {
    return For(path).Create(path);
  }
  absl::StatusOr<std::unique_ptr<WritableFile>> OpenForAppending(
      const Path& path) override {
    return For(path).OpenForAppending(path);
  }
  absl::Status MakeFolder(const Path& path) override {
    return For(path).MakeFolder(path);
  }
  absl::Status Rename(const Path& from, const Path& to) override {
    return For(from).Rename(from, to);
  }
  absl::Status Remove(const Path& path) override {
    return For(path).Remove(path);
  }
  absl::Status SyncFolder(const Path& folder) override {
    return For(folder).SyncFolder(folder);
  }

 private:
  FileSystem& For(const Path& path) const;

  FileSystem& usual_;
  std::shared_ptr<CheckpointStorage> storage_;
  std::vector<Path> folders_;
};

// With weights_save_path, makes the run's checkpoints/ a link to a new folder
// there, unless it exists. A folder behind a link is marked as this run's.
void LinkCheckpoints(FileSystem& files, const std::filesystem::path& run_dir,
                     const TrainerConfig& config);

// Refuses a link that leads nowhere, which would look like a run without
// checkpoints.
void CheckCheckpointsLink(const std::filesystem::path& run_dir);

// Refuses a link to the checkpoints of another run, as a copy of that run has.
void CheckOwnsCheckpoints(FileSystem& files,
                          const std::filesystem::path& run_dir);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_STORAGE_H_
