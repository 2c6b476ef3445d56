#ifndef SCONCE_TOOLS_CHECKPOINT_CLI_CONVERT_H_
#define SCONCE_TOOLS_CHECKPOINT_CLI_CONVERT_H_

#include <ostream>

#include "absl/status/status.h"
#include "sconce/tools/checkpoint_cli/command_line.h"

namespace sconce {

// Writes the command's first path to its second. Bad usage and bad input are
// InvalidArgument. Warns on `err` of values that the new type cannot hold.
absl::Status Convert(const CheckpointCommand& command, std::ostream& out,
                     std::ostream& err);

}  // namespace sconce

#endif  // SCONCE_TOOLS_CHECKPOINT_CLI_CONVERT_H_
