#include "sconce/checkpoint/store/step_folders.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/store/atomic_folder.h"
#include "sconce/checkpoint/store/part_file.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;

constexpr std::string_view kStepPrefix = "step_";
constexpr std::string_view kSetAsidePrefix = "damaged_step_";

std::string NameOf(std::string_view prefix, std::int64_t step) {
  return absl::StrCat(prefix, absl::Dec(step, absl::kZeroPad9));
}

std::optional<std::int64_t> StepOf(std::string_view name) {
  std::int64_t step = 0;
  if (absl::SimpleAtoi(absl::StripPrefix(name, kStepPrefix), &step) &&
      step >= 0 && name == NameOf(kStepPrefix, step)) {
    return step;
  }
  return std::nullopt;
}

}  // namespace

bool StepFolders::IsReservedName(std::string_view name) {
  return name.starts_with(kSetAsidePrefix) ||
         (absl::ConsumePrefix(&name, kStepPrefix) &&
          std::ranges::all_of(name, absl::ascii_isdigit));
}

Path StepFolders::PathOf(std::int64_t step) const {
  return folder_ / NameOf(kStepPrefix, step);
}

absl::StatusOr<std::vector<std::string>> StepFolders::Names() const {
  auto names = files_.List(folder_.empty() ? "." : folder_);
  if (absl::IsNotFound(names.status())) return std::vector<std::string>();
  return names;
}

absl::StatusOr<std::vector<std::int64_t>> StepFolders::Steps(
    const KnownScores& known) const {
  ABSL_ASSIGN_OR_RETURN(const auto names, Names());
  std::set<std::int64_t> steps;
  for (const std::string& name : names) {
    const auto step = StepOf(OwnerOfLeftover(name).value_or(name));
    if (!step) continue;
    const absl::Status found =
        known.contains(*step) && StepOf(name)
            ? absl::OkStatus()
            : LocateFolder(files_, PathOf(*step)).status();
    if (absl::IsNotFound(found) || absl::IsInvalidArgument(found)) continue;
    ABSL_RETURN_IF_ERROR(found);
    steps.insert(*step);
  }
  return std::vector(steps.rbegin(), steps.rend());
}

absl::StatusOr<std::vector<Path>> StepFolders::SetAsideEarlier() const {
  ABSL_ASSIGN_OR_RETURN(const auto names, Names());
  std::vector<Path> paths;
  for (const std::string& name : names) {
    if (name.starts_with(kSetAsidePrefix)) paths.push_back(folder_ / name);
  }
  return paths;
}

absl::StatusOr<CheckpointInfo> StepFolders::ReadInfo(std::int64_t step) const {
  const Path path = PathOf(step);
  ABSL_ASSIGN_OR_RETURN(CheckpointInfo info, ReadCheckpointInfo(files_, path));
  if (info.step == step) return info;
  return absl::DataLossError(absl::StrCat(path.string(), ": holds step ",
                                          info.step, ", so its name must be ",
                                          NameOf(kStepPrefix, info.step)));
}

absl::Status StepFolders::Write(const Checkpoint& checkpoint,
                                const internal::StagedShards& shards) const {
  ABSL_ASSIGN_OR_RETURN(const auto names, Names());
  for (const std::string& name : names) {
    const std::optional<std::string_view> owner = OwnerOfLeftover(name);
    if (owner && StepOf(*owner)) {
      ABSL_RETURN_IF_ERROR(TidyLeftovers(files_, folder_ / *owner));
    }
  }
  const Path path = PathOf(checkpoint.step);
  absl::Status written = WriteCheckpoint(files_, path, checkpoint, shards);
  if (!absl::IsAlreadyExists(written)) return written;
  ABSL_RETURN_IF_ERROR(SetAside(path, checkpoint.step).status());
  return WriteCheckpoint(files_, path, checkpoint, shards);
}

absl::StatusOr<CheckpointInfo> StepFolders::Examine(std::int64_t step) const {
  const Path path = PathOf(step);
  ABSL_ASSIGN_OR_RETURN(CheckpointInfo info, ReadInfo(step));
  for (const CheckpointInfo::Part& part : info.parts) {
    ABSL_RETURN_IF_ERROR(OpenPart(files_, path, part).status());
  }
  return info;
}

absl::StatusOr<bool> StepFolders::HoldsOtherFiles(std::int64_t step) const {
  ABSL_ASSIGN_OR_RETURN(const Path folder, LocateFolder(files_, PathOf(step)));
  ABSL_ASSIGN_OR_RETURN(const auto names, files_.List(folder));
  const auto info = ReadInfo(step);
  // One that was damaged since it was examined is left alone too.
  if (absl::IsDataLoss(info.status())) return true;
  ABSL_RETURN_IF_ERROR(info.status());
  // File managers and network file systems leave hidden files of their own.
  const auto visible = std::ranges::count_if(
      names, [](const std::string& name) { return !name.starts_with('.'); });
  return std::cmp_greater(visible, info->parts.size() + 1);
}

absl::Status StepFolders::Rotate(const RetentionPolicy& policy,
                                 const RunPosition& position,
                                 KnownScores& known) const {
  constexpr std::size_t kFew = 16;
  constexpr std::size_t kNewest = 3;
  if (policy.top_k < 0) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const auto steps, Steps(known));
  const KnownScores before = std::exchange(known, {});
  std::vector<ScoredStep> whole;
  for (const std::int64_t step : steps) {
    if (steps.size() > kFew && whole.size() >= kNewest &&
        step != position.saved && before.contains(step)) {
      whole.push_back({.step = step, .score = before.at(step)});
      continue;
    }
    const absl::StatusOr<CheckpointInfo> info = Examine(step);
    if (info.ok()) {
      whole.push_back({.step = step, .score = info->score});
    } else if (!absl::IsDataLoss(info.status()) &&
               !absl::IsUnimplemented(info.status()) &&
               !absl::IsNotFound(info.status())) {
      return info.status();
    }
  }
  for (const auto& [step, score] : whole) known[step] = score;
  for (const std::int64_t step : StepsToDelete(whole, policy, position)) {
    ABSL_ASSIGN_OR_RETURN(const bool is_shared, HoldsOtherFiles(step));
    if (is_shared) continue;
    ABSL_RETURN_IF_ERROR(RemoveFolderAtomically(files_, PathOf(step)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Path> StepFolders::SetAside(const Path& path,
                                           std::int64_t step) const {
  const std::string name = NameOf(kSetAsidePrefix, step);
  Path aside = folder_ / name;
  for (int number = 2;; ++number) {
    ABSL_ASSIGN_OR_RETURN(const FileKind kind, files_.KindOf(aside));
    if (kind == FileKind::kMissing) break;
    aside = folder_ / absl::StrCat(name, "_", number);
  }
  ABSL_RETURN_IF_ERROR(files_.Rename(path, aside));
  ABSL_RETURN_IF_ERROR(files_.SyncFolder(folder_));
  return aside;
}

}  // namespace sconce
