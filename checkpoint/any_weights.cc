#include "sconce/checkpoint/any_weights.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/base/file_system.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/checkpoint/run_result.h"
#include "sconce/checkpoint/store/atomic_folder.h"
#include "sconce/checkpoint/store/manifest.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;

// Other programs write files named manifest.json too, yet a checkpoint must not
// be read unverified because its own is damaged.
absl::StatusOr<bool> IsCheckpoint(const Path& folder) {
  FileSystem& files = LocalFileSystem();
  const absl::StatusOr<Path> located = LocateFolder(files, folder);
  if (!located.ok()) return false;
  const Path manifest = *located / kManifestName;
  ABSL_ASSIGN_OR_RETURN(const FileKind kind, files.KindOf(manifest));
  if (kind != FileKind::kFile) return false;
  const auto text = ReadFile(files, manifest, kMaxManifestBytes);
  if (absl::IsInvalidArgument(text.status())) return false;
  ABSL_RETURN_IF_ERROR(text.status());
  return ResemblesManifest(*text);
}

absl::StatusOr<TensorFile> ReadPartAsWeights(const Path& folder,
                                             const std::string& part,
                                             const ReadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(Checkpoint checkpoint,
                        ReadCheckpoint(LocalFileSystem(), folder,
                                       {.parts = {part}, .tensors = options}));
  TensorFile weights = std::move(checkpoint.parts.at(part));
  if (weights.tensors.empty() && !options.prefix.empty()) {
    // The file is verified now, and this lists the prefixes that it has.
    ABSL_ASSIGN_OR_RETURN(const Path located,
                          LocateFolder(LocalFileSystem(), folder));
    ABSL_ASSIGN_OR_RETURN(
        weights,
        ReadWeights(located / absl::StrCat(part, kPartSuffix), options));
  }
  weights.metadata["epoch"] = absl::StrCat(checkpoint.epoch);
  weights.metadata["step"] = absl::StrCat(checkpoint.step);
  return weights;
}

}  // namespace

absl::StatusOr<TensorFile> ReadAnyWeights(const Path& path,
                                          const ReadOptions& options) {
  if (LooksLikeRun(LocalFileSystem(), path)) {
    absl::StatusOr<TensorFile> result;
    ABSL_RETURN_IF_ERROR(ReadRunWeights(
        LocalFileSystem(), path, RunWeights::kResult, [&](const Path& found) {
          return (result = ReadAnyWeights(found, options)).status();
        }));
    return result;
  }
  ABSL_ASSIGN_OR_RETURN(const bool is_checkpoint, IsCheckpoint(path));
  if (is_checkpoint) return ReadPartAsWeights(path, kModelPart, options);
  if (path.extension() == kPartSuffix) {
    const Path folder = path.has_parent_path() ? path.parent_path() : ".";
    ABSL_ASSIGN_OR_RETURN(const bool in_checkpoint, IsCheckpoint(folder));
    if (in_checkpoint) {
      ABSL_ASSIGN_OR_RETURN(const CheckpointInfo info,
                            ReadCheckpointInfo(LocalFileSystem(), folder));
      for (const CheckpointInfo::Part& part : info.parts) {
        if (part.name == path.stem()) {
          return ReadPartAsWeights(folder, part.name, options);
        }
      }
    }
  }
  return ReadWeights(path, options);
}

}  // namespace sconce
