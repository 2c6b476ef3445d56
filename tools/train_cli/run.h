#ifndef SCONCE_TOOLS_TRAIN_CLI_RUN_H_
#define SCONCE_TOOLS_TRAIN_CLI_RUN_H_

#include <span>
#include <string>

#include "sconce/tools/train_cli/outcome.h"

namespace sconce::train_cli {

// Does what the arguments of `train` ask, and returns its exit status.
int Run(std::span<const std::string> arguments,
        const Surroundings& surroundings);

}  // namespace sconce::train_cli

#endif  // SCONCE_TOOLS_TRAIN_CLI_RUN_H_
