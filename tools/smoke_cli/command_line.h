#ifndef SCONCE_TOOLS_SMOKE_CLI_COMMAND_LINE_H_
#define SCONCE_TOOLS_SMOKE_CLI_COMMAND_LINE_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/tools/smoke_cli/result.h"

namespace sconce::internal::smoke {

struct CommandLine {
  std::vector<std::string> models;
  std::vector<std::string> filters;
  std::vector<std::string> excludes;
  Settings settings;
  std::string json;
  std::string junit;
  int jobs = 1;
  bool list = false;
  bool help = false;
};

// `arguments` leaves out the program's name.
absl::StatusOr<CommandLine> ParseCommandLine(
    std::span<const std::string> arguments);

std::string_view Usage();

}  // namespace sconce::internal::smoke

#endif  // SCONCE_TOOLS_SMOKE_CLI_COMMAND_LINE_H_
