#include "sconce/trainer/run/weights_file.h"

#include <algorithm>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/safetensors.h"
#include "sconce/checkpoint/formats/safetensors_header.h"
#include "sconce/checkpoint/run_result.h"
#include "sconce/checkpoint/store.h"
#include "sconce/trainer/run/folder.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;

// 0 if the file does not say.
std::int64_t StepOf(FileSystem& files, const Path& path) {
  Catalog weights = CatalogSafetensors(*OrThrow(files.OpenForReading(path)))
                        .value_or(Catalog());
  std::int64_t step = 0;
  return absl::SimpleAtoi(weights.metadata["step"], &step) ? step : 0;
}

bool HasCopy(FileSystem& files, const Path& checkpoint, const Path& weights) {
  const auto info = ReadCheckpointInfo(files, checkpoint);
  if (!info.ok()) return false;
  const auto part =
      std::ranges::find(info->parts, kModelPart, &CheckpointInfo::Part::name);
  return part != info->parts.end() &&
         part->crc32c == OrThrow(ChecksumOfFile(files, weights)) &&
         VerifyCheckpoint(files, checkpoint).ok();
}

}  // namespace

void HelpWrite(const TensorFile& weights) {
  struct Nowhere final : WritableFile {
    absl::Status Append(std::string_view /*bytes*/) override {
      return absl::OkStatus();
    }
    absl::Status Sync() override { return absl::OkStatus(); }
    absl::Status Close() override { return absl::OkStatus(); }
  } nowhere;
  OrThrow(WriteSafetensors(weights, nowhere));
}

std::uint32_t WriteRunWeights(FileSystem& files, const Path& run_dir,
                              const TensorFile& weights) {
  const Path path = run_dir / kWeightsName;
  OrThrow(WriteFileAtomically(files, path, [&](WritableFile& out) {
    return WriteSafetensors(weights, out);
  }));
  return OrThrow(ChecksumOfFile(files, path));
}

void RetireRunWeights(FileSystem& files, const Path& run_dir,
                      Console& console) {
  const Path path = run_dir / kWeightsName;
  if (OrThrow(files.KindOf(path)) == FileKind::kMissing) return;
  const std::int64_t step = StepOf(files, path);
  if (HasCopy(files,
              CheckpointStore(files, run_dir / kCheckpointsName).PathOf(step),
              path)) {
    OrThrow(files.Remove(path));
    return;
  }
  Path kept = run_dir / absl::StrCat("model_step_", step, ".safetensors");
  for (int number = 2; OrThrow(files.KindOf(kept)) != FileKind::kMissing;
       ++number)
    kept = run_dir /
           absl::StrCat("model_step_", step, "_", number, ".safetensors");
  OrThrow(files.Rename(path, kept));
  console.Say(absl::StrCat("No checkpoint has the weights in ", kWeightsName,
                           ", so they are kept as ", kept.string()));
}

}  // namespace sconce::internal
