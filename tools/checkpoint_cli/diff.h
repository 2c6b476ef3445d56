#ifndef SCONCE_TOOLS_CHECKPOINT_CLI_DIFF_H_
#define SCONCE_TOOLS_CHECKPOINT_CLI_DIFF_H_

#include <ostream>

#include "sconce/tools/checkpoint_cli/command_line.h"
#include "sconce/tools/checkpoint_cli/input.h"

namespace sconce {

// Prints each difference and a summary, and returns whether there is none.
// Types count only without a tolerance, and metadata only with `all`.
bool Diff(const ToolInput& a, const ToolInput& b,
          const CheckpointCommand& command, std::ostream& out);

}  // namespace sconce

#endif  // SCONCE_TOOLS_CHECKPOINT_CLI_DIFF_H_
