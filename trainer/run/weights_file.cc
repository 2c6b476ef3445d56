#include "sconce/trainer/run/weights_file.h"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/safetensors.h"
#include "sconce/checkpoint/formats/safetensors_header.h"
#include "sconce/checkpoint/formats/tensors/catalog.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"
#include "sconce/checkpoint/run_result.h"
#include "sconce/checkpoint/store.h"
#include "sconce/checkpoint/store/manifest.h"
#include "sconce/checkpoint/store/shards.h"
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

// It holds one tensor at a time, since the model may not fit this process.
bool HasShardedCopy(FileSystem& files, const Path& checkpoint,
                    std::int64_t shards, const Path& weights) {
  std::vector<std::unique_ptr<ReadableFile>> opened;
  const auto open = [&](const Path& path) {
    opened.push_back(OrThrow(files.OpenForReading(path)));
    return OrThrow(CatalogSafetensors(*opened.back()));
  };
  const Catalog whole = open(weights);
  std::vector<Catalog> parts = {open(checkpoint / kWeightsName)};
  for (std::int64_t rank = 0; rank < shards; ++rank)
    parts.push_back(open(
        checkpoint / absl::StrCat(ShardName(kModelPart, rank), kPartSuffix)));
  const auto bytes_of = [](const StoredTensor& stored) {
    return std::string(BytesOf(OrThrow(stored.read({}))));
  };
  parts.front().metadata.erase(kPlaceholdersKey);
  return parts.front().metadata == whole.metadata &&
         std::ranges::all_of(whole.tensors, [&](const StoredTensor& tensor) {
           // A placeholder has no bytes, so all pieces together are the tensor.
           std::string joined;
           for (const Catalog& part : parts) {
             const auto piece = std::ranges::find(part.tensors, tensor.name,
                                                  &StoredTensor::name);
             if (piece != part.tensors.end()) joined += bytes_of(*piece);
           }
           return joined == bytes_of(tensor);
         });
}

bool HasCopy(FileSystem& files, const Path& checkpoint, const Path& weights) {
  const auto info = ReadCheckpointInfo(files, checkpoint);
  if (!info.ok()) return false;
  const auto find = [&](const std::string& name) {
    return std::ranges::find(info->parts, name, &CheckpointInfo::Part::name);
  };
  if (find(ShardName(kModelPart, 0)) != info->parts.end()) {
    bool has_copy = false;
    CatchAsStatus([&] {
      has_copy = HasShardedCopy(files, checkpoint, info->shards, weights);
    }).IgnoreError();
    return has_copy;
  }
  return find(kModelPart) != info->parts.end() &&
         find(kModelPart)->crc32c == OrThrow(ChecksumOfFile(files, weights));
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
  const Path checkpoint =
      CheckpointStore(files, run_dir / kCheckpointsName).PathOf(step);
  if (HasCopy(files, checkpoint, path) &&
      VerifyCheckpoint(files, checkpoint).ok()) {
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
