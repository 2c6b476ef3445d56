#include "sconce/checkpoint/store.h"

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/store/atomic_folder.h"
#include "sconce/checkpoint/store/background_saver.h"
#include "sconce/checkpoint/store/manifest.h"
#include "sconce/checkpoint/store/step_folders.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;

// Leaves room for the hidden names within a file system's 255.
constexpr std::size_t kMaxNameBytes = 200;

absl::Status CheckName(std::string_view name) {
  const auto refuse = [&](std::string_view cause) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", absl::Utf8SafeCEscape(name.substr(0, kMaxNameBytes)),
                     "\" cannot name a checkpoint: ", cause));
  };
  if (name.size() > kMaxNameBytes) {
    return refuse(absl::StrCat("it is over ", kMaxNameBytes, " bytes"));
  }
  if (name.starts_with('.')) return refuse("it starts with '.'");
  if (std::ranges::any_of(
          name, [](char c) { return c == '/' || absl::ascii_iscntrl(c); })) {
    return refuse("it has a '/' or a control character");
  }
  if (StepFolders::IsReservedName(name)) {
    return refuse("such names are kept for checkpoints that rotate");
  }
  return absl::OkStatus();
}

absl::StatusOr<Path> NewTimestampPath(FileSystem& files, const Path& folder) {
  const std::string time =
      absl::FormatTime("%Y-%m-%dT%H-%M-%SZ", absl::Now(), absl::UTCTimeZone());
  Path path = folder / time;
  for (int number = 2;; ++number) {
    ABSL_ASSIGN_OR_RETURN(const FileKind kind, files.KindOf(path));
    if (kind == FileKind::kMissing) return path;
    path = folder / absl::StrCat(time, "_", number);
  }
}

// Refuses at once what would otherwise fail in the background.
absl::Status StartSave(BackgroundSaver& saver, const Checkpoint& checkpoint,
                       const Path& path, SaveOptions options,
                       BackgroundSaver::Write write) {
  CheckpointInfo info = {.step = checkpoint.step, .epoch = checkpoint.epoch};
  for (const auto& [name, content] : checkpoint.parts) {
    info.parts.push_back({.name = name});
  }
  ABSL_RETURN_IF_ERROR(WithContext(CheckManifest(info), path.string()));
  return saver.Start(checkpoint,
                     [options = std::move(options), write = std::move(write)](
                         const Checkpoint& snapshot) -> absl::Status {
                       if (options.before_publish) {
                         ABSL_RETURN_IF_ERROR(options.before_publish());
                       }
                       return write(snapshot);
                     });
}

absl::Status NoneIsWhole(const Path& folder, std::string_view detail) {
  return absl::DataLossError(
      absl::StrCat(folder.string(), ": no checkpoint is whole; ", detail));
}

}  // namespace

CheckpointStore::CheckpointStore(FileSystem& files, Path folder,
                                 RetentionPolicy policy)
    : files_(files),
      folder_(std::move(folder)),
      policy_(policy),
      saver_(std::make_unique<BackgroundSaver>()) {}

CheckpointStore::~CheckpointStore() = default;

absl::Status CheckpointStore::Save(const Checkpoint& checkpoint,
                                   SaveOptions options) {
  if (policy_.top_k < -1 || policy_.keep_newest < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("top_k is ", policy_.top_k, " and keep_newest is ",
                     policy_.keep_newest, "; they must be at least -1 and 0"));
  }
  const RunPosition position = {.saved = checkpoint.step,
                                .resumed_from = resumed_from_,
                                .result = checkpoint.result_step};
  const auto write =
      [steps = StepFolders(files_, folder_), policy = policy_, position,
       shards = options.shards,
       &known = known_scores_](const Checkpoint& snapshot) -> absl::Status {
    ABSL_RETURN_IF_ERROR(steps.Write(snapshot, shards));
    return WithContext(steps.Rotate(policy, position, known),
                       absl::StrCat("saved step ", snapshot.step,
                                    ", but cannot delete older checkpoints"));
  };
  return StartSave(*saver_, checkpoint, PathOf(checkpoint.step),
                   std::move(options), write);
}

absl::StatusOr<Path> CheckpointStore::SaveAs(const Checkpoint& checkpoint,
                                             const std::string& name,
                                             const Path& folder,
                                             SaveOptions options) {
  ABSL_RETURN_IF_ERROR(CheckName(name));
  // The save before this one may be about to take the same timestamp.
  ABSL_RETURN_IF_ERROR(Wait());
  const Path& parent = folder.empty() ? folder_ : folder;
  Path path = parent / name;
  if (name.empty()) {
    ABSL_ASSIGN_OR_RETURN(path, NewTimestampPath(files_, parent));
  }
  const auto write = [&files = files_, path,
                      shards = options.shards](const Checkpoint& snapshot) {
    return WriteCheckpoint(files, path, snapshot, shards);
  };
  ABSL_RETURN_IF_ERROR(
      StartSave(*saver_, checkpoint, path, std::move(options), write));
  return path;
}

absl::Status CheckpointStore::Reserve(const Checkpoint& checkpoint) {
  return saver_->Reserve(checkpoint);
}

absl::Status CheckpointStore::status() const { return saver_->status(); }

absl::Status CheckpointStore::Wait() { return saver_->Wait(); }

absl::StatusOr<NewestCheckpoint> CheckpointStore::LoadNewest(
    const CheckpointReadOptions& options) {
  ABSL_RETURN_IF_ERROR(Wait());
  const StepFolders folders(files_, folder_);
  ABSL_ASSIGN_OR_RETURN(const auto steps, folders.Steps());
  NewestCheckpoint newest;
  if (steps.empty()) {
    ABSL_ASSIGN_OR_RETURN(const auto aside, folders.SetAsideEarlier());
    if (aside.empty()) return newest;
    return NoneIsWhole(folder_, absl::StrCat(aside.back().filename().string(),
                                             " was set aside earlier"));
  }
  for (const std::int64_t step : steps) {
    const Path path = PathOf(step);
    const absl::Status named = folders.ReadInfo(step).status();
    absl::StatusOr<Checkpoint> read =
        named.ok() ? ReadCheckpoint(files_, path, options) : named;
    if (absl::IsDataLoss(read.status())) {
      newest.set_aside.push_back({.path = path, .cause = read.status()});
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(newest.checkpoint, std::move(read));
    newest.path = path;
    resumed_from_ = step;
    break;
  }
  if (!newest.checkpoint) {
    return NoneIsWhole(folder_,
                       absl::StrCat("the newest of ", steps.size(), ": ",
                                    newest.set_aside.front().cause.message()));
  }
  for (std::size_t i = 0; i < newest.set_aside.size(); ++i) {
    Path& path = newest.set_aside[i].path;
    ABSL_ASSIGN_OR_RETURN(const Path located, LocateFolder(files_, path));
    ABSL_ASSIGN_OR_RETURN(path, folders.SetAside(located, steps[i]));
  }
  return newest;
}

void CheckpointStore::MarkResumedFrom(std::int64_t step) {
  resumed_from_ = step;
}

absl::StatusOr<RankedCheckpoints> CheckpointStore::Best() const {
  const StepFolders folders(files_, folder_);
  ABSL_ASSIGN_OR_RETURN(const auto steps, folders.Steps());
  RankedCheckpoints ranked;
  std::vector<ScoredStep> scored;
  for (const std::int64_t step : steps) {
    const auto info = folders.ReadInfo(step);
    if (info.ok()) {
      scored.push_back({.step = step, .score = info->score});
    } else if (absl::IsDataLoss(info.status())) {
      ranked.damaged.push_back({.path = PathOf(step), .cause = info.status()});
    } else if (!absl::IsNotFound(info.status())) {  // Else just rotated away.
      return info.status();
    }
  }
  for (const std::int64_t step : RankSteps(scored, policy_)) {
    ranked.paths.push_back(PathOf(step));
  }
  return ranked;
}

absl::StatusOr<std::vector<Path>> CheckpointStore::Newest() const {
  ABSL_ASSIGN_OR_RETURN(const auto steps, StepFolders(files_, folder_).Steps());
  std::vector<Path> paths;
  paths.reserve(steps.size());
  for (const std::int64_t step : steps) paths.push_back(PathOf(step));
  return paths;
}

Path CheckpointStore::PathOf(std::int64_t step) const {
  return StepFolders(files_, folder_).PathOf(step);
}

}  // namespace sconce
