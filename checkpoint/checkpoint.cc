#include "sconce/checkpoint/checkpoint.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/catalog.h"
#include "sconce/checkpoint/store/atomic_folder.h"
#include "sconce/checkpoint/store/manifest.h"
#include "sconce/checkpoint/store/part_file.h"
#include "sconce/checkpoint/store/shards.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;
using Part = CheckpointInfo::Part;

absl::StatusOr<CheckpointInfo> ReadManifest(FileSystem& files,
                                            const Path& located) {
  const Path path = located / kManifestName;
  ABSL_ASSIGN_OR_RETURN(const auto file, OpenCheckpointFile(files, path));
  if (file->size() > kMaxManifestBytes) {
    return absl::DataLossError(
        absl::StrCat(path.string(), ": has ", file->size(),
                     " bytes, more than the limit of ", kMaxManifestBytes));
  }
  std::string text(file->size(), '\0');
  ABSL_RETURN_IF_ERROR(file->ReadAt(0, text));
  absl::StatusOr<CheckpointInfo> info = ParseManifest(text);
  if (!info.ok()) return WithContext(info.status(), path.string());
  return info;
}

absl::Status WriteManifest(FileSystem& files, const Path& folder,
                           const CheckpointInfo& info) {
  ABSL_ASSIGN_OR_RETURN(const auto file, files.Create(folder / kManifestName));
  ABSL_RETURN_IF_ERROR(file->Append(PrintManifest(info)));
  ABSL_RETURN_IF_ERROR(file->Sync());
  return file->Close();
}

bool IsFileOf(const CheckpointInfo& info, std::string_view name) {
  return name == kManifestName ||
         std::ranges::any_of(info.parts, [&](const Part& part) {
           return name == absl::StrCat(part.name, kPartSuffix);
         });
}

// Fails unless writing `folder` would destroy nothing but a checkpoint.
absl::Status CheckReplaceable(FileSystem& files, const Path& folder) {
  const auto refuse = [&](std::string_view cause) {
    return absl::AlreadyExistsError(absl::StrCat(
        folder.string(), ": exists and will not be replaced: ", cause));
  };
  ABSL_ASSIGN_OR_RETURN(const FileKind kind, files.KindOf(folder));
  if (kind == FileKind::kMissing) return absl::OkStatus();
  if (kind == FileKind::kFile) return refuse("it is a file");
  ABSL_ASSIGN_OR_RETURN(const auto names, files.List(folder));
  if (names.empty()) return absl::OkStatus();
  const absl::StatusOr<CheckpointInfo> info = ReadManifest(files, folder);
  if (absl::IsDataLoss(info.status())) return refuse(info.status().message());
  ABSL_RETURN_IF_ERROR(info.status());
  for (const std::string& name : names) {
    if (!IsFileOf(*info, name)) {
      return refuse(absl::StrCat(name, " is not one of a checkpoint's files"));
    }
  }
  return absl::OkStatus();
}

// Returns the files of a part's shards, which are all there or none.
absl::StatusOr<std::vector<Part>> ShardsOf(const CheckpointInfo& info,
                                           const std::string& name,
                                           const Path& folder) {
  std::vector<Part> shards;
  while (std::ssize(shards) < info.shards) {
    const auto found = std::ranges::find(
        info.parts, internal::ShardName(name, std::ssize(shards)), &Part::name);
    if (found == info.parts.end()) break;
    shards.push_back(*found);
  }
  if (shards.empty() || std::ssize(shards) == info.shards) return shards;
  return absl::DataLossError(absl::StrCat(folder.string(), ": lists only ",
                                          shards.size(), " of the ",
                                          info.shards, " shards of ", name));
}

absl::StatusOr<std::vector<Part>> ChooseParts(
    CheckpointInfo info, const std::vector<std::string>& wanted,
    const Path& folder) {
  std::erase_if(info.parts, [&](const Part& part) {
    return info.shards > 0 && internal::IsShardName(part.name);
  });
  for (const std::string& name : wanted) {
    if (std::ranges::count(info.parts, name, &Part::name) > 0) continue;
    return absl::NotFoundError(absl::StrCat(
        folder.string(), ": has no part \"", name, "\"; its parts are ",
        absl::StrJoin(info.parts, ", ", [](std::string* out, const Part& part) {
          out->append(part.name);
        })));
  }
  std::vector<Part> chosen = info.parts;
  std::erase_if(chosen, [&](const Part& part) {
    return !wanted.empty() && std::ranges::count(wanted, part.name) == 0;
  });
  return chosen;
}

}  // namespace

absl::Status WriteCheckpoint(FileSystem& files, const Path& folder,
                             const Checkpoint& checkpoint,
                             const internal::StagedShards& shards) {
  CheckpointInfo info = {.step = checkpoint.step,
                         .epoch = checkpoint.epoch,
                         .score = checkpoint.score,
                         .result_step = checkpoint.result_step,
                         .shards = shards.count};
  for (const auto& [name, content] : checkpoint.parts) {
    info.parts.push_back({.name = name});
  }
  info.parts.insert(info.parts.end(), shards.files.begin(), shards.files.end());
  ABSL_RETURN_IF_ERROR(WithContext(CheckManifest(info), folder.string()));
  ABSL_RETURN_IF_ERROR(CheckReplaceable(files, folder));
  const auto fill = [&](const Path& partial) -> absl::Status {
    for (const Part& part : shards.files) {
      const std::string name = absl::StrCat(part.name, kPartSuffix);
      ABSL_RETURN_IF_ERROR(files.Rename(shards.folder / name, partial / name));
    }
    if (shards.count > 0) ABSL_RETURN_IF_ERROR(files.Remove(shards.folder));
    for (Part& part : std::span(info.parts).first(checkpoint.parts.size())) {
      TensorFile content = checkpoint.parts.at(part.name);
      if (std::ranges::count(shards.files, internal::ShardName(part.name, 0),
                             &Part::name) > 0)
        content.metadata[kPlaceholdersKey] = "true";
      ABSL_ASSIGN_OR_RETURN(part,
                            WritePart(files, partial, part.name, content));
    }
    return WriteManifest(files, partial, info);
  };
  return WriteFolderAtomically(files, folder, fill);
}

absl::StatusOr<Checkpoint> ReadCheckpoint(
    FileSystem& files, const Path& folder,
    const CheckpointReadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Path located, LocateFolder(files, folder));
  ABSL_ASSIGN_OR_RETURN(const auto info, ReadManifest(files, located));
  ABSL_ASSIGN_OR_RETURN(const auto parts,
                        ChooseParts(info, options.parts, folder));
  Checkpoint checkpoint = {.step = info.step,
                           .epoch = info.epoch,
                           .score = info.score,
                           .result_step = info.result_step};
  const auto is_read = [&](const Part& part) {
    return options.only_verify == nullptr || !options.only_verify(part.name);
  };
  std::vector<Part> read;
  std::ranges::copy_if(parts, std::back_inserter(read), is_read);
  ABSL_ASSIGN_OR_RETURN(checkpoint.parts,
                        ReadParts(files, located, read, options.tensors));
  for (const Part& part : parts) {
    TensorFile& content = checkpoint.parts[part.name];
    ABSL_ASSIGN_OR_RETURN(auto shards, ShardsOf(info, part.name, folder));
    if (!is_read(part)) {
      shards.push_back(part);
      for (const Part& file : shards)
        ABSL_RETURN_IF_ERROR(VerifyPart(files, located, file));
    } else if (!shards.empty()) {
      content.metadata.erase(kPlaceholdersKey);
      ABSL_RETURN_IF_ERROR(
          JoinShards(files, located, shards, options.tensors, content));
    }
  }
  return checkpoint;
}

absl::StatusOr<CheckpointInfo> ReadCheckpointInfo(FileSystem& files,
                                                  const Path& folder) {
  ABSL_ASSIGN_OR_RETURN(const Path located, LocateFolder(files, folder));
  return ReadManifest(files, located);
}

absl::Status VerifyCheckpoint(FileSystem& files, const Path& folder) {
  ABSL_ASSIGN_OR_RETURN(const Path located, LocateFolder(files, folder));
  ABSL_ASSIGN_OR_RETURN(const auto info, ReadManifest(files, located));
  for (const Part& part : info.parts) {
    ABSL_RETURN_IF_ERROR(VerifyPart(files, located, part));
  }
  return absl::OkStatus();
}

}  // namespace sconce
