#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "sconce/tools/checkpoint_cli/run.h"
#include "sconce/tools/version/version.h"

int main(int argc, char** argv) {
  // `bazel run` starts a program in its runfiles, not where the user typed.
  const char* typed_in = std::getenv("BUILD_WORKING_DIRECTORY");
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (sconce::internal::PrintVersionIfAsked(arguments, std::cout)) return 0;
  return sconce::RunCheckpointTool(
      arguments, typed_in == nullptr ? "" : typed_in, std::cout, std::cerr);
}
