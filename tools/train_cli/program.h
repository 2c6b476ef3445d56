#ifndef SCONCE_TOOLS_TRAIN_CLI_PROGRAM_H_
#define SCONCE_TOOLS_TRAIN_CLI_PROGRAM_H_

#include "sconce/tools/train_cli/outcome.h"

namespace sconce::train_cli {

// Undoes `bazel run`, which starts a program in its runfiles and not where the
// user typed.
void ReturnToUsersFolder();

// Sets the process up for training, does what its arguments ask, and returns
// its exit status.
int RunProgram(int argc, char** argv, const Defaults& defaults);

}  // namespace sconce::train_cli

#endif  // SCONCE_TOOLS_TRAIN_CLI_PROGRAM_H_
