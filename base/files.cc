#include "sconce/base/files.h"

#include <memory>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sconce {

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
  const std::filesystem::path partial = path.string() + ".partial";
  absl::Status written = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const auto file, files.Create(partial));
    ABSL_RETURN_IF_ERROR(write(*file));
    ABSL_RETURN_IF_ERROR(file->Sync());
    ABSL_RETURN_IF_ERROR(file->Close());
    return files.Rename(partial, path);
  }();
  if (!written.ok()) {
    files.Remove(partial).IgnoreError();
    return written;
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
