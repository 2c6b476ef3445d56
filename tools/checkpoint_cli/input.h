// These functions find and read the tensors at a path that the user typed.

#ifndef SCONCE_TOOLS_CHECKPOINT_CLI_INPUT_H_
#define SCONCE_TOOLS_CHECKPOINT_CLI_INPUT_H_

#include <filesystem>
#include <optional>

#include "absl/status/statusor.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/tools/checkpoint_cli/command_line.h"

namespace sconce {

struct ToolInput {
  // This path was read. It lacks ":NAME", and for a run it is the result's.
  std::filesystem::path path;
  TensorFile content;
  // It is set for a checkpoint's folder.
  std::optional<CheckpointInfo> checkpoint;
};

// Applies the command's `prefix` and `all`. With `all`, the names in a
// checkpoint start with their part's.
absl::StatusOr<ToolInput> ReadToolInput(const std::filesystem::path& typed,
                                        const CheckpointCommand& command);

// Returns where a run's folder keeps checkpoints, or else `folder` itself.
std::filesystem::path CheckpointsFolder(const std::filesystem::path& folder);

// Returns false too where that cannot be told.
bool PathExists(const std::filesystem::path& path);

}  // namespace sconce

#endif  // SCONCE_TOOLS_CHECKPOINT_CLI_INPUT_H_
