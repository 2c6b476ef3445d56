#include "sconce/checkpoint/run_result.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "sconce/base/files.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/store/crc32c.h"
#include "sconce/checkpoint/store/step_folders.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;

constexpr char kWeightsName[] = "model.safetensors";
constexpr std::uint64_t kMostTextBytes = 64 << 20;

// A whole number in the run's summary.json, if there is one.
std::optional<std::int64_t> InSummary(FileSystem& files, const Path& run_dir,
                                      const char* key) {
  const auto summary = nlohmann::json::parse(
      ReadFile(files, run_dir / "summary.json", kMostTextBytes).value_or(""),
      nullptr, /*allow_exceptions=*/false);
  if (!summary.contains(key) || !summary.at(key).is_number_unsigned())
    return std::nullopt;
  return summary.at(key).get<std::int64_t>();
}

// Format version 1 names no result. It tested the earliest of the best scores,
// in the direction that its config gives.
absl::StatusOr<std::int64_t> ResultOfVersion1(
    FileSystem& files, const Path& run_dir, const StepFolders& folders,
    const std::vector<std::int64_t>& steps) {
  ABSL_ASSIGN_OR_RETURN(
      const std::string config,
      ReadFile(files, run_dir / "config.txtpb", kMostTextBytes));
  std::string_view block = config;
  block.remove_prefix(std::min(block.find("\ncheckpoint {"), block.size()));
  const double sign =
      absl::StrContains(block.substr(0, block.find("\n}")), "\n  mode: MAX")
          ? -1
          : 1;
  std::int64_t result = steps.front();
  std::optional<double> best;
  for (const std::int64_t step : steps) {
    ABSL_ASSIGN_OR_RETURN(const CheckpointInfo info, folders.ReadInfo(step));
    if (!info.score || std::isnan(*info.score) ||
        (best && sign * *info.score > *best))
      continue;
    best = sign * *info.score;
    result = step;
  }
  return result;
}

// `steps` are those of the run's checkpoints, newest first.
absl::StatusOr<Path> Locate(FileSystem& files, const Path& run_dir,
                            RunWeights which, const StepFolders& folders,
                            const std::vector<std::int64_t>& steps) {
  Path file = run_dir / kWeightsName;
  if (steps.empty()) {
    ABSL_ASSIGN_OR_RETURN(const FileKind kind, files.KindOf(file));
    if (kind != FileKind::kMissing) return file;
    return absl::NotFoundError(absl::StrCat(
        run_dir.string(), ": the run has no checkpoint and no ", kWeightsName));
  }
  if (which == RunWeights::kLast) return folders.PathOf(steps.front());
  if (const auto step = InSummary(files, run_dir, "result_step"))
    return std::ranges::count(steps, *step) > 0 ? folders.PathOf(*step) : file;
  ABSL_ASSIGN_OR_RETURN(const CheckpointInfo newest,
                        folders.ReadInfo(steps.front()));
  if (!newest.result_step) {
    ABSL_ASSIGN_OR_RETURN(const std::int64_t step,
                          ResultOfVersion1(files, run_dir, folders, steps));
    return folders.PathOf(step);
  }
  return folders.PathOf(std::ranges::count(steps, *newest.result_step) > 0
                            ? *newest.result_step
                            : newest.step);
}

}  // namespace

bool LooksLikeRun(FileSystem& files, const Path& path) {
  return files.KindOf(path / "format_version").value_or(FileKind::kMissing) ==
         FileKind::kFile;
}

absl::Status ReadRunWeights(FileSystem& files, const Path& run_dir,
                            RunWeights which,
                            absl::FunctionRef<absl::Status(const Path&)> read) {
  constexpr int kMostTries = 200;
  const StepFolders folders(files, run_dir / "checkpoints");
  for (int tries = 1;; ++tries) {
    ABSL_ASSIGN_OR_RETURN(const auto steps, folders.Steps());
    const absl::StatusOr<Path> path =
        Locate(files, run_dir, which, folders, steps);
    const auto has_moved_on = [&] {
      return tries < kMostTries && folders.Steps().value_or(steps) != steps;
    };
    // A listing that a rotation cut across may lack the result.
    if (which == RunWeights::kResult && has_moved_on()) continue;
    absl::Status status = path.status();
    if (status.ok() && *path == run_dir / kWeightsName)
      status = VerifyRunWeights(files, run_dir).status();
    if (status.ok()) status = read(*path);
    if (status.ok() || !has_moved_on()) return status;
  }
}

absl::StatusOr<bool> VerifyRunWeights(FileSystem& files, const Path& run_dir) {
  std::optional<std::int64_t> expected =
      InSummary(files, run_dir, "weights_crc32c");
  if (const auto step = InSummary(files, run_dir, "step"); step && !expected) {
    // In format version 1, the file is a copy of the last checkpoint's part.
    const auto last =
        StepFolders(files, run_dir / "checkpoints").ReadInfo(*step);
    for (const CheckpointInfo::Part& part :
         last.value_or(CheckpointInfo()).parts) {
      if (part.name == kModelPart) expected = part.crc32c;
    }
  }
  if (!expected) return false;
  const Path file = run_dir / kWeightsName;
  ABSL_ASSIGN_OR_RETURN(const std::uint32_t actual,
                        ChecksumOfFile(files, file));
  if (actual == *expected) return true;
  return absl::DataLossError(absl::StrCat(
      file.string(),
      ": has changed since the run wrote it; its checksum does not match"));
}

absl::StatusOr<std::uint32_t> ChecksumOfFile(FileSystem& files,
                                             const Path& path) {
  constexpr std::uint64_t kPieceBytes = 1 << 20;
  ABSL_ASSIGN_OR_RETURN(const auto file, files.OpenForReading(path));
  std::uint32_t crc = 0;
  std::string piece;
  for (std::uint64_t offset = 0; offset < file->size(); offset += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, file->size() - offset));
    ABSL_RETURN_IF_ERROR(file->ReadAt(offset, piece));
    crc = Crc32c(piece, crc);
  }
  return crc;
}

}  // namespace sconce
