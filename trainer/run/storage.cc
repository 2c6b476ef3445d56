#include "sconce/trainer/run/storage.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "sconce/base/context.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/run/folder.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;

// With no slash at its end.
fs::path Normal(const fs::path& path) {
  return (fs::absolute(path) / "").lexically_normal().parent_path();
}

}  // namespace

RunFiles::RunFiles(FileSystem& usual, const TrainerConfig& config)
    : usual_(usual) {
  for (int i = 0; i < config.plugins_size(); ++i) {
    InContext(absl::StrCat("trainer.plugins[", i, "]"), [&] {
      const std::shared_ptr<Plugin> plugin =
          OrThrow(Registry<Plugin>::Global().Create(config.plugins(i)));
      if (dynamic_cast<ClusterEnvironment*>(plugin.get()) != nullptr) return;
      TORCH_CHECK(storage_ == nullptr,
                  "an earlier plugin already stores the checkpoints");
      TORCH_CHECK(config.weights_save_path().empty(),
                  "a storage plugin and weights_save_path exclude each other");
      storage_ = std::dynamic_pointer_cast<CheckpointStorage>(plugin);
      TORCH_CHECK(storage_ != nullptr,
                  "is not a CheckpointStorage or a ClusterEnvironment");
    });
  }
  if (!config.resume_from_checkpoint().empty())
    HoldsCheckpoints(config.resume_from_checkpoint());
}

void RunFiles::HoldsCheckpoints(const Path& folder) {
  folders_.push_back(Normal(folder));
}

FileSystem& RunFiles::For(const Path& path) const {
  if (storage_ == nullptr || path.empty()) return usual_;
  const Path normal = Normal(path);
  const auto holds = [&](const Path& folder) {
    return std::ranges::mismatch(folder, normal).in1 == folder.end();
  };
  return std::ranges::any_of(folders_, holds) ? storage_->files() : usual_;
}

void LinkCheckpoints(FileSystem& files, const fs::path& run_dir,
                     const TrainerConfig& config) {
  const fs::path link = run_dir / kCheckpointsName;
  if (!config.weights_save_path().empty() && !fs::exists(link)) {
    InContext("trainer.weights_save_path", [&] {
      const fs::path target =
          OrThrow(MakeNumberedFolder(files, config.weights_save_path(),
                                     Normal(run_dir).filename().string()));
      OrThrow(CheckRenamesFolders(files, target));
      fs::create_directory_symlink(fs::absolute(target), link);
      OrThrow(files.SyncFolder(run_dir));
    });
  }
  if (fs::is_symlink(link))
    OrThrow(WriteFileAtomically(files, link / kOwnerName,
                                fs::canonical(run_dir).string()));
}

void CheckOwnsCheckpoints(FileSystem& files, const fs::path& run_dir) {
  constexpr std::uint64_t kMostBytes = 1 << 16;
  const fs::path link = run_dir / kCheckpointsName;
  if (!fs::is_symlink(link)) return;
  const fs::path owner =
      ReadFile(files, link / kOwnerName, kMostBytes).value_or(run_dir);
  std::error_code ignored;
  TORCH_CHECK(fs::equivalent(owner, run_dir, ignored) ||
                  !fs::equivalent(owner / kCheckpointsName, link, ignored),
              link.string(), ": leads to the checkpoints of the run ",
              owner.string(),
              ", which this one would delete; replace the link with a copy of "
              "that folder");
}

void CheckCheckpointsLink(const fs::path& run_dir) {
  const fs::path link = run_dir / kCheckpointsName;
  TORCH_CHECK(
      !fs::is_symlink(link) || fs::exists(link), link.string(), ": leads to ",
      fs::read_symlink(link).string(),
      ", which is gone; bring it back, or point the link at its new place");
}

}  // namespace sconce::internal
