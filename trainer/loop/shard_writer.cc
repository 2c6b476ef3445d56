#include "sconce/trainer/loop/shard_writer.h"

#include <cstdint>
#include <filesystem>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/store/part_file.h"
#include "sconce/checkpoint/store/shards.h"
#include "sconce/trainer/distributed/model_shards.h"
#include "sconce/trainer/run/checkpoint_parts.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;

constexpr char kStagePrefix[] = ".shards-";
constexpr char kErrorKey[] = "error";
// A request is one of these, and then the folder.
constexpr char kWeightsOnly = 'w';
constexpr char kEverything = 'e';

}  // namespace

ShardWriter::Shards ShardWriter::Take(Checkpoint& checkpoint) const {
  Shards shards;
  const ModelShards* const model = ModelShards::Of(*run_.model);
  for (auto& [name, part] : checkpoint.parts) {
    // What a model declares stays each rank's own.
    if (model == nullptr || name == kModelStatePart) continue;
    TensorFile taken = model->TakeShards(part);
    if (!taken.tensors.empty()) shards[name] = std::move(taken);
  }
  return shards;
}

void ShardWriter::Serve(absl::FunctionRef<Shards(bool)> capture) {
  while (true) {
    const std::string request = run_.strategy->Broadcast("");
    if (request.empty()) return;
    Write(capture(request.front() == kWeightsOnly), request.substr(1));
  }
}

void ShardWriter::Dismiss() { run_.strategy->Broadcast(""); }

absl::StatusOr<StagedShards> ShardWriter::Stage(const Shards& own,
                                                bool weights_only,
                                                const Path& parent) {
  // A network file system may remember a name that was used before.
  StagedShards staged = {
      .count = run_.strategy->size(),
      .folder = parent / absl::StrCat(kStagePrefix, std::random_device()())};
  ABSL_RETURN_IF_ERROR(MakeFolders(files_, staged.folder));
  run_.strategy->Broadcast((weights_only ? kWeightsOnly : kEverything) +
                           staged.folder.string());
  absl::Status status;
  for (const TensorFile& report : Write(own, staged.folder)) {
    if (report.metadata.contains(kErrorKey))
      status.Update(absl::UnknownError(report.metadata.at(kErrorKey)));
    for (const auto& [name, numbers] : report.tensors) {
      staged.files.push_back(
          {.name = name,
           .size = static_cast<std::uint64_t>(numbers[0].item<std::int64_t>()),
           .crc32c =
               static_cast<std::uint32_t>(numbers[1].item<std::int64_t>())});
    }
  }
  if (status.ok() && staged.files.size() != own.size() * staged.count)
    status = absl::FailedPreconditionError(
        "the ranks have shards of different parts");
  if (status.ok()) return staged;
  files_.Remove(staged.folder).IgnoreError();
  return status;
}

absl::Status ShardWriter::Tidy(const Path& parent) {
  for (const std::string& name :
       files_.List(parent).value_or(std::vector<std::string>())) {
    if (name.starts_with(kStagePrefix))
      ABSL_RETURN_IF_ERROR(files_.Remove(parent / name));
  }
  return absl::OkStatus();
}

std::vector<TensorFile> ShardWriter::Write(const Shards& own,
                                           const Path& folder) {
  const int rank = run_.strategy->rank();
  TensorFile report;
  for (const auto& [name, content] : own) {
    const auto file = WritePart(files_, folder, ShardName(name, rank), content);
    if (!file.ok()) {
      report.metadata[kErrorKey] =
          absl::StrCat("rank ", rank, ": ", file.status().message());
      break;
    }
    report.tensors.Set(file->name,
                       at::tensor({static_cast<std::int64_t>(file->size),
                                   std::int64_t{file->crc32c}}));
  }
  return run_.strategy->GatherTensors(report);
}

}  // namespace sconce::internal
