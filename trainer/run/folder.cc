#include "sconce/trainer/run/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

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

// What a run writes in its folder, less the lock, which it leaves empty.
constexpr auto kRunNames = std::to_array<std::string_view>(
    {kVersionName,     kConfigName,        kSummaryName,    kWeightsName,
     kCheckpointsName, kNonModulesName,    kModelFilesName, kMetricsName,
     kLoggedName,      kPreprocessingName, kSamplesName,    kSweepName,
     kCsvName,         kTensorBoardName,   kReportName,     kLogName,
     kRateCurveName,   kProfileName,       kTraceName,      kSpeedName,
     kMlflowRunName});
constexpr auto kSweepNames =
    std::to_array<std::string_view>({kSweepName, kReportName, kRankingName});

// The report and LibTorch's trace are drafted under names of their own.
bool IsDraft(std::string_view name) {
  return name == absl::StrCat(kReportName, ".partial") ||
         name == absl::StrCat(kTraceName, ".tmp");
}

bool IsNameOfRun(std::string_view name) {
  return std::ranges::count(kRunNames, name) > 0 || IsDraft(name) ||
         (name.starts_with("model_step_") && name.ends_with(".safetensors"));
}

bool IsNameOfSweep(std::string_view name) {
  return std::ranges::count(kSweepNames, name) > 0 || IsDraft(name);
}

// It lists the folder, so that a link that leads nowhere counts too.
absl::Status CheckNothingToReplace(FileSystem& files, const Path& path,
                                   bool (*is_written)(std::string_view),
                                   std::string_view owner) {
  ABSL_ASSIGN_OR_RETURN(const FileKind kind, files.KindOf(path));
  if (kind == FileKind::kMissing) return absl::OkStatus();
  if (kind == FileKind::kFile) {
    return absl::InvalidArgumentError(
        absl::StrCat(path.string(), ": is a file, not a folder"));
  }
  ABSL_ASSIGN_OR_RETURN(const auto names, files.List(path));
  const auto taken = std::ranges::find_if(names, is_written);
  if (taken == names.end()) return absl::OkStatus();
  return absl::AlreadyExistsError(
      absl::StrCat(path.string(), ": holds a ", *taken, " that is not this ",
                   owner, "'s; choose another folder"));
}

absl::Status CheckRunReplacesNothing(FileSystem& files, const Path& path) {
  return CheckNothingToReplace(files, path, IsNameOfRun, "run");
}

absl::Status CheckSweepReplacesNothing(FileSystem& files, const Path& path) {
  ABSL_ASSIGN_OR_RETURN(const bool is_run, IsRunFolder(files, path));
  if (is_run) {
    return absl::AlreadyExistsError(absl::StrCat(
        path.string(), ": holds a single run; choose another --run_dir"));
  }
  ABSL_ASSIGN_OR_RETURN(const FileKind mark, files.KindOf(path / kSweepName));
  if (mark == FileKind::kFile) return absl::OkStatus();
  return CheckNothingToReplace(files, path, IsNameOfSweep, "sweep");
}

// A path's place in the folder of a run or a sweep.
struct Place {
  Path folder;
  // The folder's entry that is the path, or holds it.
  std::string entry;
  bool is_sweep = false;
};

// The nearest such folder above `path`, both as it is written and with the
// links above it followed, since a run's checkpoints/ may itself be a link.
std::vector<Place> PlacesOf(const Path& path) {
  std::error_code ignored;
  const Path whole = std::filesystem::absolute(path, ignored);
  std::vector<Place> places;
  for (Path entry :
       {whole.lexically_normal(),
        std::filesystem::weakly_canonical(whole.parent_path(), ignored) /
            whole.filename()}) {
    for (; entry.has_relative_path(); entry = entry.parent_path()) {
      const Path folder = entry.parent_path();
      const bool is_sweep =
          std::filesystem::exists(folder / kSweepName, ignored);
      const auto is_run = IsRunFolder(LocalFileSystem(), folder);
      if (is_sweep || is_run.value_or(absl::IsUnimplemented(is_run.status()))) {
        places.push_back({folder, entry.filename(), is_sweep});
        break;
      }
    }
  }
  return places;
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

absl::Status CheckRenamesFolders(FileSystem& files, const Path& folder) {
  const Path before = folder / ".sconce-probe";
  const Path after = folder / ".sconce-probe-renamed";
  ABSL_RETURN_IF_ERROR(files.Remove(before));
  ABSL_RETURN_IF_ERROR(files.Remove(after));
  ABSL_RETURN_IF_ERROR(files.MakeFolder(before));
  // Some rename a folder only while it is empty.
  const absl::Status filled = files.Create(before / "file").status();
  const absl::Status renamed =
      filled.ok() ? files.Rename(before, after) : filled;
  if (renamed.ok()) return files.Remove(after);
  files.Remove(before).IgnoreError();
  ABSL_RETURN_IF_ERROR(filled);
  return {renamed.code(),
          absl::StrCat(folder.string(),
                       ": its file system cannot rename a folder, which saving "
                       "a checkpoint needs; choose a folder on another (",
                       renamed.message(), ")")};
}

absl::Status CheckSparesRunFiles(const Path& output) {
  for (const auto& [folder, entry, is_sweep] : PlacesOf(output)) {
    if (!(is_sweep ? IsNameOfSweep(entry) : IsNameOfRun(entry))) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(output.string(), ": ", entry, " belongs to the ",
                     is_sweep ? "sweep" : "run", " in ", folder.string(),
                     "; choose another output"));
  }
  return absl::OkStatus();
}

absl::Status CheckSparesOtherRuns(const Path& output, const Path& own_run) {
  for (const auto& [folder, entry, is_sweep] : PlacesOf(output)) {
    std::error_code ignored;
    if (is_sweep || std::filesystem::equivalent(folder, own_run, ignored))
      continue;
    return absl::InvalidArgumentError(
        absl::StrCat(output.string(), ": lies in another run's folder, ",
                     folder.string(), "; choose another folder"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<RunFolder>> RunFolder::Reopen(FileSystem& files,
                                                             const Path& path) {
  ABSL_ASSIGN_OR_RETURN(const bool is_run, IsRunFolder(files, path));
  if (!is_run) {
    ABSL_RETURN_IF_ERROR(CheckRunReplacesNothing(files, path));
    return nullptr;
  }
  auto folder = absl::WrapUnique(new RunFolder(path));
  ABSL_RETURN_IF_ERROR(folder->Lock());
  return folder;
}

absl::StatusOr<std::unique_ptr<RunFolder>> RunFolder::Start(
    FileSystem& files, const Path& path, bool holds_checkpoints) {
  ABSL_RETURN_IF_ERROR(MakeFolders(files, path));
  auto folder = absl::WrapUnique(new RunFolder(path));
  ABSL_RETURN_IF_ERROR(folder->Lock());
  // Under the lock, since another run may have come and gone meanwhile.
  ABSL_RETURN_IF_ERROR(CheckRunReplacesNothing(files, path));
  if (holds_checkpoints) ABSL_RETURN_IF_ERROR(CheckRenamesFolders(files, path));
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

absl::StatusOr<std::unique_ptr<RunFolder>> RunFolder::OpenForSweep(
    FileSystem& files, const Path& path) {
  // First, so that a refusal leaves no lock behind.
  ABSL_RETURN_IF_ERROR(CheckSweepReplacesNothing(files, path));
  ABSL_RETURN_IF_ERROR(MakeFolders(files, path));
  auto folder = absl::WrapUnique(new RunFolder(path));
  ABSL_RETURN_IF_ERROR(folder->Lock());
  ABSL_RETURN_IF_ERROR(CheckSweepReplacesNothing(files, path));
  return folder;
}

RunFolder::RunFolder(Path path) : path_(std::move(path)) {}

RunFolder::~RunFolder() {
  if (lock_file_ >= 0) close(lock_file_);
}

absl::Status RunFolder::Lock() {
  const Path lock = path_ / kLockName;
  lock_file_ =
      open(lock.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
  if (lock_file_ < 0 && errno == ELOOP) {
    return absl::FailedPreconditionError(absl::StrCat(
        lock.string(), ": is a link; remove it, or choose another folder"));
  }
  if (lock_file_ < 0) return absl::ErrnoToStatus(errno, lock.string());
  locked_ = flock(lock_file_, LOCK_EX | LOCK_NB) == 0;
  if (locked_ || errno != EWOULDBLOCK) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      path_.string(), ": another process is running in this folder"));
}

}  // namespace sconce::internal
