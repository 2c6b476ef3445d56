#include "sconce/base/files.h"

#include <cstddef>
#include <memory>
#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;

// A name that no user's file has. It is the same each time, so that what a kill
// leaves goes with the next write.
fs::path DraftOf(const fs::path& path) {
  constexpr std::size_t kMostBytes = 200;
  return path.parent_path() /
         absl::StrCat(".", path.filename().string().substr(0, kMostBytes),
                      ".sconce-partial");
}

// Keeps a private file's successor private while it is written.
void RestrictLike(const fs::path& former, const fs::path& draft) {
  std::error_code ignored;
  const fs::file_status status = fs::status(former, ignored);
  if (!fs::is_regular_file(status)) return;
  fs::permissions(
      draft, (status.permissions() & fs::perms::all) | fs::perms::owner_write,
      ignored);
}

}  // namespace

absl::StatusOr<std::string> ReadFile(FileSystem& files,
                                     const std::filesystem::path& path,
                                     std::uint64_t max_bytes) {
  ABSL_ASSIGN_OR_RETURN(const auto file, files.OpenForReading(path));
  if (file->size() > max_bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(path.string(), ": has ", file->size(),
                     " bytes, more than the limit of ", max_bytes));
  }
  std::string bytes(file->size(), '\0');
  ABSL_RETURN_IF_ERROR(file->ReadAt(0, bytes));
  return bytes;
}

absl::Status WriteFileAtomically(
    FileSystem& files, const std::filesystem::path& path,
    absl::FunctionRef<absl::Status(WritableFile&)> write) {
  const std::filesystem::path partial = DraftOf(path);
  absl::Status written = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const auto file, files.Create(partial));
    RestrictLike(path, partial);
    ABSL_RETURN_IF_ERROR(write(*file));
    ABSL_RETURN_IF_ERROR(file->Sync());
    ABSL_RETURN_IF_ERROR(file->Close());
    return files.Rename(partial, path);
  }();
  if (!written.ok()) {
    files.Remove(partial).IgnoreError();
    // The user knows the file by its own name.
    return {written.code(),
            absl::StrReplaceAll(written.message(),
                                {{partial.string(), path.string()}})};
  }
  return files.SyncFolder(path.parent_path());
}

absl::Status WriteFileAtomically(FileSystem& files,
                                 const std::filesystem::path& path,
                                 std::string_view bytes) {
  return WriteFileAtomically(
      files, path, [&](WritableFile& file) { return file.Append(bytes); });
}

absl::Status MakeFolders(FileSystem& files,
                         const std::filesystem::path& folder) {
  if (folder.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const FileKind kind, files.KindOf(folder));
  if (kind == FileKind::kFolder) return absl::OkStatus();
  if (kind == FileKind::kFile) {
    return absl::InvalidArgumentError(
        absl::StrCat(folder.string(), ": is a file, not a folder"));
  }
  ABSL_RETURN_IF_ERROR(MakeFolders(files, folder.parent_path()));
  absl::Status made = files.MakeFolder(folder);
  if (!made.ok() && !absl::IsAlreadyExists(made)) return made;
  return files.SyncFolder(folder.parent_path());
}

}  // namespace sconce
