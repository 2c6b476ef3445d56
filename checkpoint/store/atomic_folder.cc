#include "sconce/checkpoint/store/atomic_folder.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/base/files.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;

constexpr std::string_view kPartial = ".partial";
constexpr std::string_view kReplaced = ".replaced";
constexpr std::string_view kRemoved = ".removed";

struct Places {
  explicit Places(const Path& given)
      : folder(given.has_filename() ? given : given.parent_path()),
        parent(folder.parent_path()),
        partial(Hidden(kPartial)),
        replaced(Hidden(kReplaced)),
        removed(Hidden(kRemoved)) {}

  Path Hidden(std::string_view suffix) const {
    return parent / absl::StrCat(".", folder.filename().string(), suffix);
  }

  Path folder;
  Path parent;
  Path partial;
  Path replaced;
  Path removed;
};

absl::StatusOr<bool> Exists(FileSystem& files, const Path& path) {
  ABSL_ASSIGN_OR_RETURN(const FileKind kind, files.KindOf(path));
  return kind != FileKind::kMissing;
}

absl::Status RenameDurably(FileSystem& files, const Path& from,
                           const Path& to) {
  ABSL_RETURN_IF_ERROR(files.Rename(from, to));
  return files.SyncFolder(to.parent_path());
}

// No file goes until the folder has a name that no reader looks at.
absl::Status Discard(FileSystem& files, const Path& folder,
                     const Places& places) {
  ABSL_RETURN_IF_ERROR(RenameDurably(files, folder, places.removed));
  return files.Remove(places.removed);
}

absl::Status FillAndPublish(FileSystem& files, const Places& places,
                            absl::FunctionRef<absl::Status(const Path&)> fill) {
  ABSL_RETURN_IF_ERROR(files.MakeFolder(places.partial));
  ABSL_RETURN_IF_ERROR(fill(places.partial));
  ABSL_RETURN_IF_ERROR(files.SyncFolder(places.partial));
  ABSL_ASSIGN_OR_RETURN(const bool replacing, Exists(files, places.folder));
  if (!replacing) return RenameDurably(files, places.partial, places.folder);
  ABSL_RETURN_IF_ERROR(RenameDurably(files, places.folder, places.replaced));
  ABSL_RETURN_IF_ERROR(RenameDurably(files, places.partial, places.folder));
  return Discard(files, places.replaced, places);
}

}  // namespace

absl::StatusOr<Path> LocateFolder(FileSystem& files, const Path& folder) {
  const Places places(folder);
  // Another process may finish a replacement between the first two looks.
  for (const Path& path : {places.folder, places.replaced, places.folder}) {
    ABSL_ASSIGN_OR_RETURN(const FileKind kind, files.KindOf(path));
    if (kind == FileKind::kFolder) return path;
    if (kind == FileKind::kFile) {
      return absl::InvalidArgumentError(absl::StrCat(
          path.string(), ": is a file, and a checkpoint is a folder"));
    }
  }
  return absl::NotFoundError(
      absl::StrCat(folder.string(), ": no such checkpoint"));
}

absl::Status WriteFolderAtomically(
    FileSystem& files, const Path& folder,
    absl::FunctionRef<absl::Status(const Path&)> fill) {
  const Places places(folder);
  if (const Path name = places.folder.filename();
      name.empty() || name == "." || name == "..") {
    return absl::InvalidArgumentError(absl::StrCat(
        "\"", folder.string(), "\": the path must end with a folder's name"));
  }
  ABSL_RETURN_IF_ERROR(MakeFolders(files, places.parent));
  ABSL_RETURN_IF_ERROR(TidyLeftovers(files, folder));
  absl::Status written = FillAndPublish(files, places, fill);
  if (!written.ok()) {
    // First, and by itself, since on a full disk a sync may fail too.
    files.Remove(places.partial).IgnoreError();
    TidyLeftovers(files, folder).IgnoreError();
  }
  return written;
}

absl::Status RemoveFolderAtomically(FileSystem& files, const Path& folder) {
  ABSL_RETURN_IF_ERROR(TidyLeftovers(files, folder));
  const Places places(folder);
  return Discard(files, places.folder, places);
}

absl::Status TidyLeftovers(FileSystem& files, const Path& folder) {
  const Places places(folder);
  ABSL_RETURN_IF_ERROR(files.Remove(places.partial));
  ABSL_ASSIGN_OR_RETURN(const bool removed, Exists(files, places.removed));
  ABSL_ASSIGN_OR_RETURN(const bool replaced, Exists(files, places.replaced));
  if (!removed && !replaced) return absl::OkStatus();
  // Whoever left these may have died between a rename and its sync.
  ABSL_RETURN_IF_ERROR(files.SyncFolder(places.parent));
  ABSL_RETURN_IF_ERROR(files.Remove(places.removed));
  if (!replaced) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const bool published, Exists(files, places.folder));
  return published ? Discard(files, places.replaced, places)
                   : RenameDurably(files, places.replaced, places.folder);
}

std::optional<std::string_view> OwnerOfLeftover(std::string_view name) {
  if (!absl::ConsumePrefix(&name, ".")) return std::nullopt;
  for (const std::string_view suffix : {kPartial, kReplaced, kRemoved}) {
    if (absl::ConsumeSuffix(&name, suffix) && !name.empty()) return name;
  }
  return std::nullopt;
}

}  // namespace sconce
