#include "sconce/tools/train_cli/sweep_folder.h"

#include <system_error>

#include "absl/status/status_macros.h"
#include "sconce/base/files.h"
#include "sconce/config/print.h"

namespace sconce::train_cli {
namespace {

namespace fs = std::filesystem;

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type() != fs::file_type::not_found;
}

}  // namespace

absl::StatusOr<SweepFolder> SweepFolder::Open(const ExperimentConfig& config,
                                              fs::path path) {
  FileSystem& files = LocalFileSystem();
  const fs::path root = config.trainer().default_root_dir();
  SweepFolder folder;
  for (fs::path above = path.empty() ? root : path;
       above.has_relative_path() && !Exists(above);
       above = above.parent_path()) {
    folder.made_.push_back(above);
  }
  if (path.empty()) {
    ABSL_ASSIGN_OR_RETURN(
        path, internal::MakeNumberedFolder(files, root, config.name()));
    folder.made_.insert(folder.made_.begin(), path);
  }
  for (const char* name :
       {internal::kLockName, internal::kSweepName, internal::kReportName}) {
    if (!Exists(path / name))
      folder.made_.insert(folder.made_.begin(), path / name);
  }
  ABSL_ASSIGN_OR_RETURN(folder.held_,
                        internal::RunFolder::OpenForSweep(files, path));
  folder.is_new_ = !Exists(path / internal::kSweepName);
  ABSL_RETURN_IF_ERROR(WriteFileAtomically(files, path / internal::kSweepName,
                                           PrintConfig(config.sweep())));
  return folder;
}

void SweepFolder::RemoveIfNew() const {
  if (!is_new_) return;
  std::error_code ignored;
  // This removes no folder that has entries.
  for (const fs::path& path : made_) fs::remove(path, ignored);
}

}  // namespace sconce::train_cli
