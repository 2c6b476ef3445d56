#include "sconce/trainer/run/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/base/files.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;

constexpr int kFormatVersion = 2;
constexpr char kVersionName[] = "format_version";
constexpr char kLockName[] = "lock";

absl::Status CheckNothingToReplace(FileSystem& files, const Path& path) {
  ABSL_ASSIGN_OR_RETURN(const FileKind kind, files.KindOf(path));
  if (kind == FileKind::kFile) {
    return absl::InvalidArgumentError(
        absl::StrCat(path.string(), ": is a file, not a folder"));
  }
  for (const char* name :
       {kVersionName, kConfigName, kSummaryName, kWeightsName, kCheckpointsName,
        kNonModulesName, kMetricsName, kLoggedName, kPreprocessingName,
        kSamplesName, kSweepName, kCsvName, kTensorBoardName, kReportName}) {
    ABSL_ASSIGN_OR_RETURN(const FileKind entry, files.KindOf(path / name));
    if (entry == FileKind::kMissing) continue;
    return absl::AlreadyExistsError(
        absl::StrCat(path.string(), ": holds a ", name,
                     " that is not this run's; choose another folder"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> IsRunFolder(FileSystem& files, const Path& path) {
  constexpr std::uint64_t kMostBytes = 64;
  ABSL_ASSIGN_OR_RETURN(const FileKind kind, files.KindOf(path));
  if (kind != FileKind::kFolder) return false;
  const Path marker = path / kVersionName;
  const auto text = ReadFile(files, marker, kMostBytes);
  if (absl::IsNotFound(text.status())) return false;
  ABSL_RETURN_IF_ERROR(text.status());
  int version = 0;
  if (!absl::SimpleAtoi(*text, &version) || version < 1) {
    return absl::DataLossError(
        absl::StrCat(marker.string(), ": should hold a number, such as 1"));
  }
  if (version > kFormatVersion) {
    return absl::UnimplementedError(
        absl::StrCat(marker.string(), ": the run has format version ", version,
                     ", and this release reads up to ", kFormatVersion,
                     "; use a newer one"));
  }
  return true;
}

absl::StatusOr<Path> MakeNumberedFolder(FileSystem& files, const Path& root,
                                        const std::string& name) {
  std::string prefix = name + "-";
  std::ranges::replace(prefix, '/', '_');
  ABSL_RETURN_IF_ERROR(MakeFolders(files, root));
  ABSL_ASSIGN_OR_RETURN(const auto entries, files.List(root));
  std::int64_t number = 1;
  for (std::string_view entry : entries) {
    std::int32_t taken = 0;
    if (absl::ConsumePrefix(&entry, prefix) &&
        absl::SimpleAtoi(entry, &taken)) {
      number = std::max(number, std::int64_t{taken} + 1);
    }
  }
  // Another process may take a number first.
  for (;; ++number) {
    Path path = root / absl::StrCat(prefix, number);
    const absl::Status made = files.MakeFolder(path);
    if (absl::IsAlreadyExists(made)) continue;
    ABSL_RETURN_IF_ERROR(made);
    ABSL_RETURN_IF_ERROR(files.SyncFolder(root));
    return path;
  }
}

absl::StatusOr<std::unique_ptr<RunFolder>> RunFolder::Reopen(FileSystem& files,
                                                             const Path& path) {
  ABSL_ASSIGN_OR_RETURN(const bool is_run, IsRunFolder(files, path));
  if (!is_run) {
    ABSL_RETURN_IF_ERROR(CheckNothingToReplace(files, path));
    return nullptr;
  }
  auto folder = absl::WrapUnique(new RunFolder(path));
  ABSL_RETURN_IF_ERROR(folder->Lock());
  return folder;
}

absl::StatusOr<std::unique_ptr<RunFolder>> RunFolder::Start(FileSystem& files,
                                                            const Path& path) {
  ABSL_RETURN_IF_ERROR(MakeFolders(files, path));
  auto folder = absl::WrapUnique(new RunFolder(path));
  ABSL_RETURN_IF_ERROR(folder->Lock());
  // Under the lock, since another run may have come and gone meanwhile.
  ABSL_RETURN_IF_ERROR(CheckNothingToReplace(files, path));
  ABSL_RETURN_IF_ERROR(WriteFileAtomically(files, path / kVersionName,
                                           absl::StrCat(kFormatVersion, "\n")));
  return folder;
}

absl::Status RunFolder::UpgradeVersion(FileSystem& files) const {
  const std::string version = absl::StrCat(kFormatVersion, "\n");
  if (ReadFile(files, path_ / kVersionName, version.size()).value_or("") ==
      version)
    return absl::OkStatus();
  return WriteFileAtomically(files, path_ / kVersionName, version);
}

RunFolder::RunFolder(Path path) : path_(std::move(path)) {}

RunFolder::~RunFolder() {
  if (lock_file_ >= 0) close(lock_file_);
}

absl::Status RunFolder::Lock() {
  const Path lock = path_ / kLockName;
  lock_file_ = open(lock.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock_file_ < 0) return absl::ErrnoToStatus(errno, lock.string());
  locked_ = flock(lock_file_, LOCK_EX | LOCK_NB) == 0;
  if (locked_ || errno != EWOULDBLOCK) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      path_.string(), ": another process is running in this folder"));
}

}  // namespace sconce::internal
