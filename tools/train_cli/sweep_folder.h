#ifndef SCONCE_TOOLS_TRAIN_CLI_SWEEP_FOLDER_H_
#define SCONCE_TOOLS_TRAIN_CLI_SWEEP_FOLDER_H_

#include <filesystem>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/run/folder.h"

namespace sconce::train_cli {

// This holds a sweep's folder, and keeps other processes out while it lives.
class SweepFolder {
 public:
  // Takes `path`, or a new numbered folder if that is empty, and marks it so
  // that no single run starts there. Refuses a folder that is in use, or has
  // files that a sweep would replace.
  static absl::StatusOr<SweepFolder> Open(const ExperimentConfig& config,
                                          std::filesystem::path path);

  const std::filesystem::path& path() const { return held_->path(); }
  // Returns whether no sweep had been there before.
  bool is_new() const { return is_new_; }
  // Returns false on a file system without locks.
  bool locked() const { return held_->locked(); }

  // Removes the files and folders that a new sweep made before any run started.
  void RemoveIfNew() const;

 private:
  SweepFolder() = default;

  std::unique_ptr<internal::RunFolder> held_;
  bool is_new_ = false;
  // These did not exist before. A folder comes after its contents.
  std::vector<std::filesystem::path> made_;
};

}  // namespace sconce::train_cli

#endif  // SCONCE_TOOLS_TRAIN_CLI_SWEEP_FOLDER_H_
