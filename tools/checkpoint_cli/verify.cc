#include "sconce/tools/checkpoint_cli/verify.h"

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/base/file_system.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/run_result.h"
#include "sconce/tools/checkpoint_cli/input.h"
#include "sconce/tools/checkpoint_cli/text.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;

bool HasStepName(const Path& folder) {
  const std::string name = (folder / "").parent_path().filename();
  std::string_view step = name;
  return absl::ConsumePrefix(&step, "step_") && !step.empty() &&
         step.find_first_not_of("0123456789") == std::string::npos;
}

absl::StatusOr<std::string> CheckCheckpoint(const Path& folder) {
  ABSL_ASSIGN_OR_RETURN(const CheckpointInfo info,
                        ReadCheckpointInfo(LocalFileSystem(), folder));
  ABSL_RETURN_IF_ERROR(VerifyCheckpoint(LocalFileSystem(), folder));
  return absl::StrCat("step ", info.step, ", ",
                      Counted(info.parts.size() + 1, "checksum"));
}

absl::StatusOr<std::string> CheckWeights(const Path& path) {
  const Path folder = path.has_parent_path() ? path.parent_path() : ".";
  bool has_checksum = false;
  if (path.filename() == "model.safetensors" &&
      LooksLikeRun(LocalFileSystem(), folder)) {
    ABSL_ASSIGN_OR_RETURN(has_checksum,
                          VerifyRunWeights(LocalFileSystem(), folder));
  }
  ABSL_ASSIGN_OR_RETURN(const TensorFile content,
                        ReadAnyWeights(path, {.verbatim = true}));
  return Counted(content.tensors.size(), "tensor") +
         (has_checksum ? ", 1 checksum" : "");
}

// Leaves out what a save has not finished, and what was set aside as damaged.
std::vector<Path> CheckpointsUnder(const Path& path, std::ostream& out) {
  const Path folder = CheckpointsFolder(path);
  const bool is_in_run = folder != path;
  const auto names = LocalFileSystem().List(folder);
  std::vector<Path> checkpoints;
  for (const std::string& name : names.value_or(std::vector<std::string>())) {
    const Path child = folder / name;
    // "CHILD/" exists only for a folder.
    if (name.starts_with('.') || !PathExists(child / "")) {
      continue;
    }
    if (name.starts_with("damaged_step_")) {
      out << child.string() << ": skipped, since it was set aside\n";
    } else if (is_in_run || HasStepName(child) ||
               PathExists(child / "manifest.json")) {
      checkpoints.push_back(child);
    }
  }
  return checkpoints;
}

}  // namespace

bool Verify(const Path& path, std::ostream& out, std::ostream& err) {
  bool are_whole = true;
  const auto report = [&](const Path& checked,
                          const absl::StatusOr<std::string>& summary) {
    if (summary.ok()) {
      out << checked.string() << ": ok, " << *summary << '\n';
    } else {
      err << "checkpoint: " << summary.status().message() << '\n';
      are_whole = false;
    }
  };
  if ((HasStepName(path) && PathExists(path / "")) ||
      ReadCheckpointInfo(LocalFileSystem(), path).ok()) {
    report(path, CheckCheckpoint(path));
    return are_whole;
  }
  const std::vector<Path> checkpoints = CheckpointsUnder(path, out);
  for (const Path& checkpoint : checkpoints) {
    const absl::StatusOr<std::string> checked = CheckCheckpoint(checkpoint);
    // A live run may have rotated it away.
    if (checked.ok() || PathExists(checkpoint)) report(checkpoint, checked);
  }
  const Path weights = path / "model.safetensors";
  if (checkpoints.empty()) {
    report(path, CheckWeights(path));
  } else if (PathExists(weights)) {
    report(weights, CheckWeights(weights));
  }
  return are_whole;
}

}  // namespace sconce
