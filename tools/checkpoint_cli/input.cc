#include "sconce/tools/checkpoint_cli/input.h"

#include <cstddef>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/base/file_system.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/run_result.h"
#include "sconce/checkpoint/store.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;

// A file whose own name has a colon wins over PATH:NAME.
std::pair<Path, std::string> SplitName(const Path& typed) {
  const std::string& text = typed.native();
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos || PathExists(typed) ||
      !PathExists(text.substr(0, colon))) {
    return {typed, ""};
  }
  return {text.substr(0, colon), AsPrefix(text.substr(colon + 1))};
}

// A folder of checkpoints stands for the newest.
Path NewestIfStore(const Path& path) {
  if (PathExists(path / "model.safetensors")) return path;
  const auto newest =
      CheckpointStore(LocalFileSystem(), CheckpointsFolder(path)).Newest();
  return newest.ok() && !newest->empty() ? newest->front() : path;
}

absl::StatusOr<TensorFile> ReadAllParts(const Path& folder,
                                        const std::string& prefix) {
  ABSL_ASSIGN_OR_RETURN(const Checkpoint checkpoint,
                        ReadCheckpoint(LocalFileSystem(), folder));
  TensorFile all = {.metadata = {{"epoch", absl::StrCat(checkpoint.epoch)},
                                 {"step", absl::StrCat(checkpoint.step)}}};
  for (const auto& [name, part] : checkpoint.parts) {
    all.tensors.Merge(part.tensors, name + ".");
    for (const auto& [key, value] : part.metadata) {
      all.metadata[absl::StrCat(name, ".", key)] = value;
    }
  }
  all.tensors = all.tensors.Under(prefix);
  if (prefix.empty() || !all.tensors.empty()) return all;
  return absl::NotFoundError(
      absl::StrCat(folder.string(), ": has no tensor whose name starts with ",
                   Quoted(prefix)));
}

absl::StatusOr<ToolInput> Read(const Path& path, const std::string& prefix,
                               const CheckpointCommand& command) {
  ToolInput input = {.path = path};
  // If the manifest is damaged, ReadAnyWeights says so.
  if (auto info = ReadCheckpointInfo(LocalFileSystem(), input.path);
      info.ok()) {
    input.checkpoint = *std::move(info);
  }
  ABSL_ASSIGN_OR_RETURN(
      input.content,
      input.checkpoint && command.all
          ? ReadAllParts(input.path, prefix)
          : ReadAnyWeights(input.path,
                           {.prefix = prefix, .verbatim = command.all}));
  return input;
}

}  // namespace

absl::StatusOr<ToolInput> ReadToolInput(const Path& typed,
                                        const CheckpointCommand& command) {
  const auto [path, name] = SplitName(typed);
  const std::string prefix = name + command.prefix;
  if (!LooksLikeRun(LocalFileSystem(), path))
    return Read(NewestIfStore(path), prefix, command);
  absl::StatusOr<ToolInput> input;
  ABSL_RETURN_IF_ERROR(ReadRunWeights(
      LocalFileSystem(), path, RunWeights::kResult, [&](const Path& found) {
        return (input = Read(found, prefix, command)).status();
      }));
  return input;
}

Path CheckpointsFolder(const Path& folder) {
  const Path inner = folder / "checkpoints";
  return PathExists(inner) ? inner : folder;
}

bool PathExists(const Path& path) {
  std::error_code error;
  return std::filesystem::exists(path, error);
}

}  // namespace sconce
