#ifndef SCONCE_TOOLS_CHECKPOINT_CLI_COMMAND_LINE_H_
#define SCONCE_TOOLS_CHECKPOINT_CLI_COMMAND_LINE_H_

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace sconce {

// This is what the user asked for. CheckpointUsage explains the fields.
struct CheckpointCommand {
  enum class Verb : std::uint8_t { kHelp, kInspect, kVerify, kDiff, kConvert };

  Verb verb = Verb::kHelp;
  std::vector<std::filesystem::path> paths;
  std::string prefix;
  std::string add_prefix;
  std::string dtype;
  double atol = 0;
  double rtol = 0;
  bool all = false;
  bool force = false;
};

std::string_view CheckpointUsage();

// `arguments` lack the program's name. Relative paths are joined to `base`.
absl::StatusOr<CheckpointCommand> ParseCheckpointCommand(
    std::span<const std::string> arguments, const std::filesystem::path& base);

// Turns "encoder" into "encoder.". A name that ends in punctuation stays as it
// is.
std::string AsPrefix(std::string_view name);

}  // namespace sconce

#endif  // SCONCE_TOOLS_CHECKPOINT_CLI_COMMAND_LINE_H_
