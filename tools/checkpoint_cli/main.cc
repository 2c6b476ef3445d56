#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "sconce/tools/checkpoint_cli/run.h"

int main(int argc, char** argv) {
  // `bazel run` starts a program in its runfiles, not where the user typed.
  const char* typed_in = std::getenv("BUILD_WORKING_DIRECTORY");
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  return sconce::RunCheckpointTool(
      arguments, typed_in == nullptr ? "" : typed_in, std::cout, std::cerr);
}
