#ifndef SCONCE_TOOLS_TRAIN_CLI_COMMAND_LINE_H_
#define SCONCE_TOOLS_TRAIN_CLI_COMMAND_LINE_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace sconce::train_cli {

enum class Command : std::uint8_t { kFit, kValidate, kTest, kPredict, kExport };

struct CommandLine {
  Command command = Command::kFit;
  std::vector<std::string> configs;
  std::vector<std::string> overrides;
  std::filesystem::path run_dir;
  std::string checkpoint;
  std::filesystem::path output;
  std::string format;
  std::string dtype;
  bool print_config = false;
  // It is empty for a plain --help.
  std::optional<std::string> help;
};

// `arguments` leaves out the program's name.
absl::StatusOr<CommandLine> ParseCommandLine(
    std::span<const std::string> arguments);

std::string_view Usage();

}  // namespace sconce::train_cli

#endif  // SCONCE_TOOLS_TRAIN_CLI_COMMAND_LINE_H_
