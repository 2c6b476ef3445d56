#ifndef SCONCE_TOOLS_CHECKPOINT_CLI_RUN_H_
#define SCONCE_TOOLS_CHECKPOINT_CLI_RUN_H_

#include <filesystem>
#include <ostream>
#include <span>
#include <string>

namespace sconce {

// Runs the whole `checkpoint` program, and returns its exit status. `arguments`
// lack the program's name, and their relative paths start from `base`.
int RunCheckpointTool(std::span<const std::string> arguments,
                      const std::filesystem::path& base, std::ostream& out,
                      std::ostream& err);

}  // namespace sconce

#endif  // SCONCE_TOOLS_CHECKPOINT_CLI_RUN_H_
