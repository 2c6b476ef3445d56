#ifndef SCONCE_TOOLS_CHECKPOINT_CLI_INSPECT_H_
#define SCONCE_TOOLS_CHECKPOINT_CLI_INSPECT_H_

#include <ostream>

#include "sconce/tools/checkpoint_cli/input.h"

namespace sconce {

// Prints a line for each tensor, then the totals and the metadata.
void Inspect(const ToolInput& input, std::ostream& out);

}  // namespace sconce

#endif  // SCONCE_TOOLS_CHECKPOINT_CLI_INSPECT_H_
